// Asking the kernel about one port, which takes microseconds where /proc/net takes milliseconds.
#pragma once

#include <optional>
#include <vector>

#include "broker/net/address.hpp"

namespace sandlock::broker {

struct TableEntry {
  Endpoint local;
  int state = 0;  // TCP_LISTEN and its kin
  ino_t inode = 0;
};

// The TCP listeners or the UDP sockets that have it. Nothing if this kernel cannot say.
std::optional<std::vector<TableEntry>> receivers_on_port(Transport transport, std::uint16_t port);

// One that could take a packet from `source_port`, in a time that does not grow with the host's
// sockets. 0 if there is none, or this kernel cannot say.
ino_t look_up_receiver(Transport transport, const Endpoint& target, std::uint16_t source_port = 0);

}  // namespace sandlock::broker
