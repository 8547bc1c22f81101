// Telling whether a process group is blocked on a terminal's input.
#pragma once

#include <sys/stat.h>

#include <optional>

#include "base/tree.hpp"

namespace sandlock::supervisor {

// Nothing if the kernel will not say. An event loop that watches the terminal counts as waiting,
// whatever else it waits for.
std::optional<bool> waits_for_input(const ProcessList& members, pid_t group,
                                    const struct stat& terminal);

}  // namespace sandlock::supervisor
