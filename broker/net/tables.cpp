#include "broker/net/tables.hpp"

#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/text.hpp"

namespace sandlock::broker {
namespace {

// /proc/net writes an address as 32-bit words in hexadecimal.
IpAddress parse_table_address(std::string_view hex) {
  std::array<std::uint32_t, 4> parts{};
  for (size_t at = 0; at < parts.size() && at * 8 < hex.size(); ++at) {
    parts.at(at) = to_number<std::uint32_t>(hex.substr(at * 8, 8), 16).value_or(0);
  }
  return hex.size() == 8 ? IpAddress::from_v4(parts.data()) : IpAddress::from_v6(parts.data());
}

}  // namespace

std::vector<ino_t> receivers(Transport transport, const Endpoint& target) {
  std::vector<ino_t> inodes;
  const auto consider = [&](const TableEntry& entry) {
    if (transport == Transport::Tcp && entry.state != TCP_LISTEN) return false;
    const IpAddress& ip = entry.local.ip;
    const bool wildcard = (ip.is_unspecified() && (target.ip.is_v4() || !ip.is_v4())) ||
                          (target.ip.is_unspecified() && (ip.is_v4() || !target.ip.is_v4()));
    if (entry.local.port == target.port && (ip == target.ip || wildcard))
      inodes.push_back(entry.inode);
    return true;
  };
  if (const auto found = receivers_on_port(transport, target.port)) {
    std::ranges::for_each(*found, consider);
  } else {
    for_each_inet_socket(transport, consider);
  }
  return inodes;
}

void for_each_inet_socket(Transport transport,
                          const std::function<bool(const TableEntry&)>& visit) {
  for (const char* family : {"", "6"}) {
    std::ifstream table(cat("/proc/net/", transport == Transport::Tcp ? "tcp" : "udp", family));
    if (!table && errno != ENOENT) throw CallError{ENOBUFS};
    std::string line;
    for (std::getline(table, line); std::getline(table, line);) {
      const auto fields = words(line);
      const auto local = split(fields.at(1), ':');
      if (!visit({{parse_table_address(local.front()),
                   to_number<std::uint16_t>(local.back(), 16).value_or(0)},
                  to_number<int>(fields.at(3), 16).value_or(0),
                  to_number<ino_t>(fields.at(9)).value_or(0)})) {
        break;
      }
    }
  }
}

bool is_abstract_name_bound(std::string name) {
  std::ranges::replace(name, '\0', '@');
  const auto table = read_file("/proc/net/unix");
  return !table || table->find(cat(' ', name, '\n')) != std::string::npos;
}

}  // namespace sandlock::broker
