#include "broker/net/sock_diag.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

namespace sandlock::broker {
namespace {

// Each question for a module that is absent would have the kernel try to load it.
std::atomic<bool>& is_absent(Transport transport) {
  static std::array<std::atomic<bool>, 2> absent{};
  return absent.at(static_cast<size_t>(transport));
}

Fd& diag_socket() {
  thread_local Fd diag;
  if (!diag)
    diag = Fd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG));
  return diag;
}

inet_diag_req_v2 diag_request(Transport transport, int family, std::uint16_t port) {
  const bool is_tcp = transport == Transport::Tcp;
  return {
      .sdiag_family = static_cast<std::uint8_t>(family),
      .sdiag_protocol = static_cast<std::uint8_t>(is_tcp ? IPPROTO_TCP : IPPROTO_UDP),
      .idiag_states = is_tcp ? 1U << TCP_LISTEN : ~0U,
      .id = {.idiag_sport = htons(port), .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
}

// Returns an errno value. The kernel has each answer ready by the time that it is read.
int ask_kernel(const inet_diag_req_v2& request, bool for_all, std::vector<TableEntry>& found) {
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 request;
  } question{
      {.nlmsg_len = sizeof question,
       .nlmsg_type = SOCK_DIAG_BY_FAMILY,
       .nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | (for_all ? NLM_F_DUMP : 0))},
      request};
  Fd& diag = diag_socket();
  std::array<char, 32U << 10U> bytes;
  for (ssize_t size = write(diag.get(), &question, sizeof question); size > 0;) {
    size = read(diag.get(), bytes.data(), bytes.size());
    nlmsghdr header{};
    for (ssize_t at = 0; at < size; at += NLMSG_ALIGN(header.nlmsg_len)) {
      std::memcpy(&header, &bytes.at(at), sizeof header);
      const char* payload = &bytes.at(at + sizeof header);
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {  // the end, or an error
        int error = 0;
        std::memcpy(&error, payload, sizeof error);
        return -error;
      }
      inet_diag_msg one{};
      std::memcpy(&one, payload, sizeof one);
      const auto read_address =
          one.idiag_family == AF_INET ? IpAddress::from_v4 : IpAddress::from_v6;
      found.push_back({{read_address(one.id.idiag_src), ntohs(one.id.idiag_sport)},
                       one.idiag_state,
                       one.idiag_inode});
      if (!for_all) return 0;
    }
  }
  diag.reset();  // so that no later question gets the rest of this answer
  return EIO;
}

}  // namespace

std::optional<std::vector<TableEntry>> receivers_on_port(Transport transport, std::uint16_t port) {
  if (is_absent(transport)) return std::nullopt;
  std::vector<TableEntry> found;
  for (const int family : {AF_INET, AF_INET6}) {
    const int error = ask_kernel(diag_request(transport, family, port), /*for_all=*/true, found);
    if (error == ENOENT) is_absent(transport) = true;
    if (error != 0) return std::nullopt;
  }
  return found;
}

ino_t look_up_receiver(Transport transport, const Endpoint& target, std::uint16_t source_port) {
  if (is_absent(transport)) return 0;
  const size_t start = target.ip.is_v4() ? 12 : 0;
  const size_t size = target.ip.bytes.size() - start;
  inet_diag_req_v2 request = diag_request(transport, start > 0 ? AF_INET : AF_INET6, target.port);
  request.id.idiag_dport = htons(source_port);
  request.id.idiag_if = kLoopbackDevice;
  std::memcpy(request.id.idiag_src, &target.ip.bytes.at(start), size);
  std::memcpy(request.id.idiag_dst, &target.ip.loopback().bytes.at(start), size);
  if (transport == Transport::Udp) {  // for which the kernel reads the two ends the other way round
    std::swap(request.id.idiag_src, request.id.idiag_dst);
    std::swap(request.id.idiag_sport, request.id.idiag_dport);
  }
  std::vector<TableEntry> found;
  return ask_kernel(request, /*for_all=*/false, found) == 0 && !found.empty() ? found.front().inode
                                                                              : 0;
}

}  // namespace sandlock::broker
