// Saying why a program could not be executed.
#pragma once

#include <string>

#include "plan/program.hpp"
#include "rules/rules.hpp"

namespace sandlock::explain {

// Where the exec was tried.
struct ExecPlace {
  const rules::Rules& rules;
  std::string cwd;  // empty for our own
  int root = -1;    // as for open_inside
};

// `error` is what execve gave. The text names the program, and never its arguments.
std::string explain_exec_failure(const plan::Program& program, int error, const ExecPlace& place);
int exec_failure_status(int error);

}  // namespace sandlock::explain
