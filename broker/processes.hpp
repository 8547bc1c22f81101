// Calls that name another process: signals, limits and scheduling.
#pragma once

#include "base/process.hpp"
#include "broker/core/context.hpp"
#include "broker/core/routes.hpp"

namespace sandlock::broker {

void add_process_routes(Routes& routes, const Context& context);
// The process or thread, if it is init or descends from it. Throws ESRCH if there is none.
std::optional<ProcessInfo> find_inside(const Context& context, pid_t pid);

}  // namespace sandlock::broker
