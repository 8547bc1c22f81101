// For a process whose one job is to run a C parser on a workload's bytes.
#pragma once

#include <initializer_list>

namespace sandlock::confine {

// Every system call fails from now on, but for these, those for memory, and exit. The process dies
// with the thread that started it. Throws.
void allow_only_memory_and(std::initializer_list<unsigned> calls);

}  // namespace sandlock::confine
