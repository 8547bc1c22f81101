// The kernel's tables of sockets.
#pragma once

#include <functional>
#include <vector>

#include "broker/net/address.hpp"

namespace sandlock::broker {

struct TableEntry {
  Endpoint local;
  int state = 0;  // TCP_LISTEN and its kin
  ino_t inode = 0;
};

// The IPv4 table and then the IPv6 one, each until `visit` returns false. Listeners come first.
void for_each_inet_socket(Transport transport, const std::function<bool(const TableEntry&)>& visit);

// Every socket on this host that could take a packet for `target`. This takes milliseconds.
std::vector<ino_t> receivers(Transport transport, const Endpoint& target);
// The one that would take a packet from `source_port`, however many the host has. 0 if there is
// none, or the kernel lacks sock_diag.
ino_t look_up_receiver(Transport transport, const Endpoint& target, std::uint16_t source_port = 0);

// `name` has its leading NUL. The table cannot tell a NUL from an '@', so this may err towards
// true.
bool is_abstract_name_bound(std::string name);

}  // namespace sandlock::broker
