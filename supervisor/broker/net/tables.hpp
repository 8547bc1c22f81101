// The kernel's tables of TCP and UDP sockets.
#pragma once

#include <functional>

#include "supervisor/broker/net/address.hpp"

namespace sandlock::supervisor {

struct TableEntry {
  Endpoint local;
  int state = 0;  // TCP_LISTEN and its kin
  ino_t inode = 0;
};

// The IPv4 table and then the IPv6 one, each until `visit` returns false. Listeners come first.
void for_each_inet_socket(Transport transport, const std::function<bool(const TableEntry&)>& visit);

}  // namespace sandlock::supervisor
