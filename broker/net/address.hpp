// The broker's own copy of a socket address.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "broker/core/call.hpp"
#include "policy/net_rules.hpp"

namespace sandlock::broker {

inline constexpr unsigned kLoopbackDevice = 1;  // its index, in every network namespace

struct Address {
  sockaddr_storage storage{};
  socklen_t size = 0;

  static Address read(const Call& call, std::uint64_t address, int size);
  // What a socket is bound to.
  static Address of(int socket);
  static Address peer_of(int socket);
  // IPv4 is written in its mapped form for an AF_INET6 `family`.
  static Address inet(int family, const Endpoint& endpoint);
  static Address path(const std::string& path);

  [[nodiscard]] int family() const { return size < sizeof(sa_family_t) ? -1 : storage.ss_family; }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  // Throws unless it is IPv4 or IPv6.
  [[nodiscard]] Endpoint endpoint() const;
  [[nodiscard]] Address with_port(std::uint16_t port) const;
  // A path, or an abstract name with its leading NUL. Throws unless it is AF_UNIX.
  [[nodiscard]] std::string unix_name() const;
};

inline IpAddress loopback_v4() {
  return IpAddress::from_v4("\177\0\0\1");
}

// A non-blocking socket on a port that the kernel picks. A stream listens.
Fd open_on_loopback(int type, const IpAddress& loopback = loopback_v4());

}  // namespace sandlock::broker
