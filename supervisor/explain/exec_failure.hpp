// Saying why a program could not be executed.
#pragma once

#include <string>

#include "supervisor/layout.hpp"
#include "supervisor/program.hpp"

namespace sandlock::supervisor {

// `error` is what execve gave. The text names the program, and never its arguments.
// `root` is as for open_inside.
std::string explain_exec_failure(const Program& program, int error, const Layout& layout,
                                 int root = -1);

}  // namespace sandlock::supervisor
