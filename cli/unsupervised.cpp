#include "cli/unsupervised.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/signals.hpp"
#include "base/startup.hpp"
#include "base/text.hpp"
#include "confine/launch.hpp"
#include "confine/self.hpp"
#include "explain/exec_failure.hpp"
#include "plan/plan.hpp"

namespace sandlock::cli {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 2);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Outcome exec_unsupervised(const Policy& policy, Arguments argv,
                          const std::function<void()>& on_confined) {
  using namespace plan;
  const std::string cwd = policy.cwd ? absolute_path(*policy.cwd) : "";
  Environment environment = sandbox_environment(policy, "", cwd);
  Program program = Program::find(argv.front(), environment, cwd);
  confine::require_exec(policy);
  confine::confine_self(policy, program.file);
  if (!cwd.empty() && chdir(cwd.c_str()) != 0) fail("enter the folder " + quote(cwd));
  on_confined();

  close_others(3);
  restore_callers_umask();
  reset_signal_actions();
  mask_all_signals(false);
  argv.emplace(argv.begin());  // the slot that `execute` keeps for a shell
  const int error = confine::execute(pointers_to(program.paths).data(),
                                     pointers_to(argv).data() + 1, pointers_to(environment).data());
  return {.status = explain::exec_failure_status(error),
          .error = explain::explain_exec_failure(program, error, {plain_rules(policy), cwd})};
}

}  // namespace sandlock::cli
