// Binding a Unix socket to a path with exactly the workload's rights and view.
#pragma once

#include "supervisor/broker/context.hpp"
#include "supervisor/broker/net/handles.hpp"

namespace sandlock::supervisor {

// Returns the new socket file, or nothing if another file has taken its place already.
Fd bind_as_workload(const BrokerContext& context, const Call& call, const Socket& socket,
                    const std::string& path);

// For the broker's thread. In a view with no user namespace it keeps CAP_SYS_CHROOT, switched off,
// for the helper that binds.
void drop_broker_privileges(const BrokerContext& context);

}  // namespace sandlock::supervisor
