// The kernel's tables of sockets.
#pragma once

#include <functional>
#include <vector>

#include "broker/net/sock_diag.hpp"

namespace sandlock::broker {

// The IPv4 table and then the IPv6 one, each until `visit` returns false. Listeners come first.
void for_each_inet_socket(Transport transport, const std::function<bool(const TableEntry&)>& visit);

// Every socket on this host that could take a packet for `target`.
std::vector<ino_t> receivers(Transport transport, const Endpoint& target);

// `name` has its leading NUL. The table cannot tell a NUL from an '@', so this may err towards
// true.
bool is_abstract_name_bound(std::string name);

}  // namespace sandlock::broker
