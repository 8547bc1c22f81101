#include "supervisor/lifecycle/prepared_command.hpp"

#include <algorithm>
#include <utility>

#include "base/path.hpp"
#include "supervisor/lifecycle/first_exec.hpp"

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
          : plan::Belongings{plan::Program::find(argv.front(), environment, cwd,
                                                 plan::make_finder(plan.privacy, root))};

  FirstExec first{cwd.empty() ? "." : cwd, belongings.program.paths};
  if (view::Redirects* redirects = plan.privacy.redirects()) {
    redirects->add(std::exchange(belongings.mounts, {}));
  }
  if (plan.privacy.brokered) settle_for_broker(plan, root, belongings.program, first);

  std::string strings = first.folder + '\0';
  for (const auto* list : {&first.paths, &first.wrapper, &argv, &environment}) {
    // A wrapper's last word stands for the program's name.
    const size_t skipped = list == &argv && !first.wrapper.empty() ? 1 : 0;
    for (const std::string& item : std::span(*list).subspan(skipped)) {
      strings.append(item).push_back('\0');
    }
  }
  const size_t arguments = argv.size() + std::max<size_t>(first.wrapper.size(), 1) - 1;
  return {std::move(request),
          std::make_shared<const std::vector<std::string>>(std::move(argv)),
          std::move(cwd),
          std::move(belongings),
          make_memfd("command", strings),
          first.paths.size(),
          arguments};
}

}  // namespace sandlock::supervisor
