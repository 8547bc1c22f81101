// What a caller may hand down that sandlock cannot work under. Its commands still get it as it was.
#pragma once

#include <functional>

namespace sandlock {

// Runs a program's `main` with a stack of a workable size, whatever `ulimit -s` says, and a umask
// that leaves the owner's own rights alone.
int run_main(const std::function<int()>& main);

// Before a command is executed. Allocates nothing.
void restore_callers_umask();

}  // namespace sandlock
