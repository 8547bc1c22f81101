// The kernel's tables of sockets.
#pragma once

#include <functional>

#include "broker/net/address.hpp"

namespace sandlock::broker {

struct TableEntry {
  Endpoint local;
  int state = 0;  // TCP_LISTEN and its kin
  ino_t inode = 0;
};

// The IPv4 table and then the IPv6 one, each until `visit` returns false. Listeners come first.
void for_each_inet_socket(Transport transport, const std::function<bool(const TableEntry&)>& visit);

// `name` has its leading NUL. The table cannot tell a NUL from an '@', so this may err towards
// true.
bool is_abstract_name_bound(std::string name);

}  // namespace sandlock::broker
