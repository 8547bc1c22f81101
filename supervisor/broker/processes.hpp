// Calls that name another process: signals, limits and scheduling.
#pragma once

#include "supervisor/broker/context.hpp"

namespace sandlock::supervisor {

void add_process_routes(Routes& routes, const BrokerContext& context);

}  // namespace sandlock::supervisor
