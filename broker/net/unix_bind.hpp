// Binding a Unix socket to a path with exactly the workload's rights and view.
#pragma once

#include "broker/core/context.hpp"
#include "broker/net/handles.hpp"

namespace sandlock::broker {

// What the kernel is given for a path.
struct BindPlace {
  Fd folder;
  std::string address;
};

// Returns the new socket file, or nothing if another file has taken its place already.
Fd bind_as_workload(const Context& context, const Call& call, const Socket& socket,
                    const std::string& path, const BindPlace& place);

// For the broker's thread. In a view with no user namespace it keeps CAP_SYS_CHROOT, switched off,
// for the helper that binds.
void drop_broker_privileges(const Context& context);

}  // namespace sandlock::broker
