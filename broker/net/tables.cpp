#include "broker/net/tables.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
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

inet_diag_req_v2 diag_request(Transport transport, const Endpoint& target,
                              std::uint16_t source_port) {
  const bool is_v4 = target.ip.is_v4();
  const size_t start = is_v4 ? 12 : 0;
  const size_t size = target.ip.bytes.size() - start;
  inet_diag_req_v2 request{.sdiag_family = static_cast<std::uint8_t>(is_v4 ? AF_INET : AF_INET6),
                           .sdiag_protocol = IPPROTO_TCP,
                           .idiag_states = ~0U,
                           .id = {.idiag_sport = htons(target.port),
                                  .idiag_dport = htons(source_port),
                                  .idiag_if = kLoopbackDevice,
                                  .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  std::memcpy(request.id.idiag_src, &target.ip.bytes.at(start), size);
  std::memcpy(request.id.idiag_dst, &target.ip.loopback().bytes.at(start), size);
  if (transport == Transport::Udp) {  // for which the kernel reads the two ends the other way round
    request.sdiag_protocol = IPPROTO_UDP;
    std::swap(request.id.idiag_src, request.id.idiag_dst);
    std::swap(request.id.idiag_sport, request.id.idiag_dport);
  }
  return request;
}

}  // namespace

ino_t look_up_receiver(Transport transport, const Endpoint& target, std::uint16_t source_port) {
  thread_local const Fd diag(
      socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG));
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 request;
  } question{{.nlmsg_len = sizeof question,
              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
              .nlmsg_flags = NLM_F_REQUEST},
             diag_request(transport, target, source_port)};
  struct {
    nlmsghdr header;
    inet_diag_msg found;
  } answer{};
  // The kernel has answered by the time that the write returns.
  const bool is_found = write(diag.get(), &question, sizeof question) > 0 &&
                        read(diag.get(), &answer, sizeof answer) == sizeof answer &&
                        answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  return is_found ? answer.found.idiag_inode : 0;
}

std::vector<ino_t> receivers(Transport transport, const Endpoint& target) {
  std::vector<ino_t> inodes;
  for_each_inet_socket(transport, [&](const TableEntry& entry) {
    if (transport == Transport::Tcp && entry.state != TCP_LISTEN) return false;
    const IpAddress& ip = entry.local.ip;
    const bool wildcard = (ip.is_unspecified() && (target.ip.is_v4() || !ip.is_v4())) ||
                          (target.ip.is_unspecified() && (ip.is_v4() || !target.ip.is_v4()));
    if (entry.local.port == target.port && (ip == target.ip || wildcard))
      inodes.push_back(entry.inode);
    return true;
  });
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
