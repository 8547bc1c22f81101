// Calls that name another process: signals, limits and scheduling.
#pragma once

#include "broker/core/context.hpp"
#include "broker/core/routes.hpp"

namespace sandlock::broker {

void add_process_routes(Routes& routes, const Context& context);

}  // namespace sandlock::broker
