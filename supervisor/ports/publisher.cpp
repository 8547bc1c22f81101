#include "supervisor/ports/publisher.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock::supervisor {
namespace {

using broker::Address;
using broker::loopback_v4;

constexpr size_t kMostDoors = 256;
constexpr size_t kMostRelays = 256;
constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

// Empty, with errno set, on failure.
Fd listen_at(std::uint16_t port) {
  Fd made(socket(AF_INET, SOCK_STREAM | kSocketFlags, 0));
  const Address address = Address::inet(AF_INET, {loopback_v4(), port});
  const int on = 1;
  const bool listens = setsockopt(made.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                       bind(made.get(), address.get(), address.size) == 0 &&
                       listen(made.get(), SOMAXCONN) == 0;
  if (listens) return made;
  const int error = errno;
  made.reset();
  errno = error;
  return made;
}

Fd dial_sandbox(broker::OwnPorts& own, std::uint16_t port) try {
  for (const IpAddress& loopback : {loopback_v4(), IpAddress().loopback()}) {
    const auto real = own.find(Transport::Tcp, {loopback, port});
    if (!real) continue;
    const Address address = Address::inet(loopback.is_v4() ? AF_INET : AF_INET6, *real);
    broker::Socket made =
        broker::Socket::from(Fd(socket(address.family(), SOCK_STREAM | kSocketFlags, 0)));
    const Address local = address.with_port(0);
    broker::checked(bind(made.fd.get(), local.get(), local.size));
    own.callers.expect(made, real->port);
    if (const int error = broker::try_connect(made, address); error == 0 || error == EINPROGRESS)
      return std::move(made.fd);
  }
  return {};
} catch (const broker::CallError&) {
  return {};
}

std::string url_at(std::uint16_t host_port) {
  return cat("http://127.0.0.1:", host_port);
}

}  // namespace

std::string Publisher::publish(const Publication& wanted, const rules::Rules& rules) {
  const auto [port, host_port] = wanted;
  if (!rules.network().decide(rules::Listen{Transport::Tcp, {loopback_v4(), port}}).allowed()) {
    throw PolicyError(
        cat("the sandbox may not listen on port ", port, "; start it with --net-private"));
  }
  // Such a one is on the host's loopback as it is.
  if (!rules.network().moves_port(Transport::Tcp, port) && host_port.value_or(port) == port)
    return url_at(port);
  for (const auto& [at, door] : doors_) {
    if (door.port == wanted.port && wanted.host_port.value_or(at) == at) return url_at(at);
  }
  if (doors_.size() == kMostDoors)
    throw PolicyError(cat("at most ", kMostDoors, " ports can be published"));
  Fd listener = listen_at(host_port.value_or(port));
  if (!listener && !host_port) listener = listen_at(0);
  if (!listener) {
    throw PolicyError(cat("cannot publish on the host's port ", host_port.value_or(port), ": ",
                          describe_errno(errno), "; name another, or only the sandbox's"));
  }
  const std::uint16_t at = Address::of(listener.get()).endpoint().port;
  if (rules.http().sends_values_to_loopback(at)) {
    throw PolicyError(cat("the host's port ", at, " is sent a secret, which would then reach the ",
                          "sandbox; publish on another, as HOST_PORT:", port));
  }
  doors_[at] = {port, Watch(loop_, std::move(listener))};
  watch_doors();
  return url_at(at);
}

void Publisher::watch_doors() {
  for (auto& entry : doors_) {
    entry.second.listener.on_readable([this, &door = entry.second] { admit(door); });
  }
}

void Publisher::admit(Door& door) {
  const bool has_room = relays_.size() < kMostRelays;
  Fd caller(has_room ? accept4(door.listener.fd(), nullptr, nullptr, kSocketFlags) : -1);
  if (!caller) {
    if (has_room && errno == EAGAIN) return;
    // Callers wait in the backlog until there is room.
    door.listener.on_readable(nullptr);
    return rest_.start(std::chrono::milliseconds(20), [this] { watch_doors(); });
  }
  Fd server = dial_sandbox(*own_, door.port);
  if (!server) return;
  const auto place = relays_.emplace(relays_.end());
  place->emplace(loop_, std::move(caller), std::move(server),
                 [this, place] { relays_.erase(place); });
}

Fd Publisher::dial(std::uint16_t port) const {
  return dial_sandbox(*own_, port);
}

void Publisher::close() {
  doors_.clear();
  relays_.clear();
}

std::function<std::vector<protocol::ListeningPort>()> Publisher::lister() const {
  std::multimap<std::uint16_t, std::uint16_t> published;
  for (const auto& [at, door] : doors_) published.emplace(door.port, at);
  return [own = own_, published] {
    std::vector<protocol::ListeningPort> ports;
    const auto add = [&](const protocol::ListeningPort& one) {
      if (std::ranges::count(ports, one) == 0) ports.push_back(one);
    };
    try {
      for (const auto& [transport, port, real, is_screened] : own->listeners()) {
        if (transport == Transport::Udp || !published.contains(port)) {
          protocol::ListeningPort one{port, transport == Transport::Tcp ? "tcp" : "udp"};
          if (!is_screened) one = {port, one.protocol, real.as_peer().ip.text(), real.port};
          add(one);
          continue;
        }
        for (auto [at, end] = published.equal_range(port); at != end; ++at) {
          add({port, "tcp", loopback_v4().text(), at->second});
        }
      }
    } catch (const broker::CallError& failure) {
      fail("list the sandbox's ports", failure.error);
    }
    return ports;
  };
}

}  // namespace sandlock::supervisor
