// Changes to modes, owners, times, attributes and flags, which Landlock does not see.
#pragma once

#include "supervisor/broker/context.hpp"

namespace sandlock::supervisor {

void add_metadata_routes(Routes& routes, const BrokerContext& context);

}  // namespace sandlock::supervisor
