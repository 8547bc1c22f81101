#include "broker/net/address.hpp"

#include <netinet/in.h>
#include <sys/un.h>

#include <cstring>

namespace sandlock::broker {
namespace {

constexpr socklen_t kPathOffset = offsetof(sockaddr_un, sun_path);

template <class Specific>
Specific as(const Address& address) {
  Specific specific{};
  std::memcpy(&specific, &address.storage, sizeof specific);
  return specific;
}

template <class Specific>
Address from(const Specific& specific) {
  Address address{.size = sizeof specific};
  std::memcpy(&address.storage, &specific, sizeof specific);
  return address;
}

}  // namespace

Address Address::read(const Call& call, std::uint64_t address, int size) {
  Address copy{.size = static_cast<socklen_t>(size)};
  if (copy.size > sizeof copy.storage) throw CallError{EINVAL};
  call.read(address, &copy.storage, copy.size);
  return copy;
}

Address Address::of(int socket) {
  Address address{.size = sizeof(sockaddr_storage)};
  checked(getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.size));
  return address;
}

Address Address::peer_of(int socket) {
  Address address{.size = sizeof(sockaddr_storage)};
  checked(getpeername(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.size));
  return address;
}

Address Address::with_port(std::uint16_t port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  Address changed = *this;
  reinterpret_cast<sockaddr_in&>(changed.storage).sin_port = htons(port);
  return changed;
}

Address Address::inet(int family, const Endpoint& endpoint) {
  if (family == AF_INET) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&v4.sin_addr, &endpoint.ip.bytes[12], sizeof v4.sin_addr);
    return from(v4);
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
  std::memcpy(&v6.sin6_addr, endpoint.ip.bytes.data(), sizeof v6.sin6_addr);
  return from(v6);
}

Address Address::path(const std::string& path) {
  sockaddr_un local{.sun_family = AF_UNIX};
  path.copy(local.sun_path, sizeof local.sun_path);
  return from(local);
}

Endpoint Address::endpoint() const {
  if (size < (family() == AF_INET6 ? offsetof(sockaddr_in6, sin6_scope_id) : sizeof(sockaddr_in))) {
    throw CallError{EINVAL};
  }
  if (family() == AF_INET) {
    const auto v4 = as<sockaddr_in>(*this);
    return {IpAddress::from_v4(&v4.sin_addr), ntohs(v4.sin_port)};
  }
  if (family() != AF_INET6) throw CallError{EAFNOSUPPORT};
  const auto v6 = as<sockaddr_in6>(*this);
  return {IpAddress::from_v6(&v6.sin6_addr), ntohs(v6.sin6_port)};
}

std::string Address::unix_name() const {
  if (family() != AF_UNIX || size > sizeof(sockaddr_un)) throw CallError{EINVAL};
  const std::string name(as<sockaddr_un>(*this).sun_path, size - kPathOffset);
  return name.starts_with('\0') ? name : name.substr(0, name.find('\0'));
}

Fd open_on_loopback(int type, const IpAddress& loopback) {
  const int family = loopback.is_v4() ? AF_INET : AF_INET6;
  Fd made(checked(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
  const Address address = Address::inet(family, {loopback});
  checked(bind(made.get(), address.get(), address.size));
  if (type == SOCK_STREAM) checked(listen(made.get(), SOMAXCONN));
  return made;
}

}  // namespace sandlock::broker
