// Changes to modes, owners, times, attributes and flags, which Landlock does not see.
#pragma once

#include "broker/core/context.hpp"
#include "broker/core/routes.hpp"
#include "broker/writable_inodes.hpp"

namespace sandlock::broker {

struct FileBroker;

void add_metadata_routes(Routes& routes, const Context& context, WritableInodes& writable,
                         const FileBroker* files);

}  // namespace sandlock::broker
