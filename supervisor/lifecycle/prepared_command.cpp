#include "supervisor/lifecycle/prepared_command.hpp"

#include <utility>

#include "base/path.hpp"

namespace sandlock::supervisor {

PreparedCommand prepare_command(const plan::Plan& plan, int root, protocol::SpawnRequest request) {
  plan::Environment environment = plan.environment;
  std::string cwd = plan.cwd;
  if (request.cwd) {
    cwd = cwd.empty() ? absolute_path(*request.cwd) : join_path(cwd, *request.cwd);
    plan::set_variables(environment, plan::Environment{"PWD=" + cwd});
  }
  plan::set_variables(environment, std::exchange(request.env, {}));
  std::vector<std::string> argv = std::exchange(request.argv, {});
  request.grant_program = request.grant_program && plan.grants_programs;
  plan::Belongings belongings =
      request.grant_program
          ? plan::find_belongings(plan, root, argv.front(), environment, cwd)
          : plan::Belongings{plan::Program::find(argv.front(), environment, cwd, root)};

  std::string strings = (cwd.empty() ? "." : cwd) + '\0';
  for (const auto* list : {&belongings.program.paths, &argv, &environment}) {
    for (const std::string& item : *list) strings.append(item).push_back('\0');
  }
  return {std::move(request), std::make_shared<const std::vector<std::string>>(std::move(argv)),
          std::move(cwd), std::move(belongings), make_memfd("command", strings)};
}

}  // namespace sandlock::supervisor
