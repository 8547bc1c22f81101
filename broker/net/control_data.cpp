#include "broker/net/control_data.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "base/uapi.hpp"
#include "broker/core/call.hpp"

namespace sandlock::broker {
namespace {

// Other kinds can set a route, and so a first hop that no rule has seen.
bool is_harmless_option(int level, int type) {
  if (level == IPPROTO_IP) return type == IP_PKTINFO || type == IP_TOS || type == IP_TTL;
  if (level == IPPROTO_IPV6) {
    return type == IPV6_PKTINFO || type == IPV6_TCLASS || type == IPV6_HOPLIMIT ||
           type == IPV6_DONTFRAG;
  }
  return level == SOL_SOCKET || level == IPPROTO_UDP || level == IPPROTO_TCP || level == SOL_TLS;
}

}  // namespace

void translate_control_data(std::string& control, const std::function<int(int)>& take_fd) {
  size_t passed = 0;
  for (size_t at = 0; at + sizeof(cmsghdr) <= control.size();) {
    cmsghdr item{};
    std::memcpy(&item, &control[at], sizeof item);
    if (item.cmsg_len < sizeof item || item.cmsg_len > control.size() - at ||
        !is_harmless_option(item.cmsg_level, item.cmsg_type)) {
      throw CallError{EINVAL};
    }
    const std::span data(control.data() + at + sizeof item, item.cmsg_len - sizeof item);
    if (item.cmsg_level == SOL_SOCKET && item.cmsg_type == SCM_RIGHTS) {
      for (size_t offset = 0; offset + sizeof(int) <= data.size(); offset += sizeof(int)) {
        if (++passed > SCM_MAX_FD) throw CallError{EINVAL};
        int fd = -1;
        std::memcpy(&fd, &data[offset], sizeof fd);
        fd = take_fd(fd);
        std::memcpy(&data[offset], &fd, sizeof fd);
      }
    } else if (item.cmsg_level == SOL_SOCKET && item.cmsg_type == SCM_CREDENTIALS) {
      const ucred ours{getpid(), geteuid(), getegid()};
      std::memcpy(data.data(), &ours, std::min(data.size(), sizeof ours));
    }
    at += CMSG_ALIGN(item.cmsg_len);
  }
}

}  // namespace sandlock::broker
