// A plan as a unified diff, in git's dialect, which `patch -p1` reads too.
#pragma once

#include <functional>

#include "workspace/plan.hpp"

namespace sandlock::workspace {

// The hunks that turn `before` into `after`, with three lines of context.
std::string unified_hunks(std::string_view before, std::string_view after);

// Calls `write` once for each file or link that differs from the folder as it is now.
void write_patch(const Record& record, const Plan& plan,
                 const std::function<void(std::string_view)>& write);

}  // namespace sandlock::workspace
