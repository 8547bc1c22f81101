#include "broker/net/own_ports.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "broker/net/tables.hpp"

namespace sandlock::broker {
namespace {

constexpr int kMostBindAttempts = 16;

// One that is free on every address, which a socket with SO_REUSEADDR might not be given.
std::uint16_t pick_free_port(const Socket& like) {
  const Fd probe(checked(socket(like.domain, like.type | SOCK_CLOEXEC, 0)));
  const Address any = Address::inet(like.domain, {});
  checked(bind(probe.get(), any.get(), any.size));
  return Address::of(probe.get()).endpoint().port;
}

// False if the port is taken.
bool try_bind(const Socket& socket, const Address& address) {
  if (bind(socket.fd.get(), address.get(), address.size) == 0) return true;
  if (errno != EADDRINUSE) throw CallError{errno};
  return false;
}

}  // namespace

void OwnPorts::forget_closed(pid_t init) {
  const std::set<ino_t> used = sockets_in_use(init);
  std::erase_if(sockets_, [&](const auto& entry) { return !used.contains(entry.first); });
}

void OwnPorts::adopt(const Socket& socket, pid_t init) {
  const std::lock_guard lock(mutex_);
  if (sockets_.size() >= forget_at_) {
    forget_closed(init);
    forget_at_ = std::max(forget_at_, 2 * sockets_.size());
  }
  sockets_[socket.inode].domain = socket.domain;
}

void OwnPorts::note_listener(const Socket& socket, std::uint16_t port, const Endpoint& real) {
  const std::lock_guard lock(mutex_);
  sockets_[socket.inode].listener = {socket.transport(), port, real};
}

bool OwnPorts::owns(ino_t socket) const {
  const std::lock_guard lock(mutex_);
  return sockets_.contains(socket);
}

bool OwnPorts::is_empty() const {
  const std::lock_guard lock(mutex_);
  return sockets_.empty();
}

// No table shows a socket that is bound and does not listen yet.
bool OwnPorts::is_held(Port real, pid_t init) const {
  const std::set<ino_t> used = sockets_in_use(init);
  return std::ranges::any_of(sockets_, [&](const auto& entry) {
    return entry.second.bound == real && used.contains(entry.first);
  });
}

// A port keeps its stand-in, so that the kernel settles conflicts among the sandbox's sockets.
void OwnPorts::bind_moved(const Socket& socket, const Address& asked, pid_t init) {
  const std::lock_guard lock(mutex_);
  const Transport transport = socket.transport();
  const Port shown{transport, asked.endpoint().port};
  const auto known = real_ports_.find(shown);
  std::uint16_t real = known != real_ports_.end() ? known->second : 0;
  // With SO_REUSEPORT it would share the traffic of whoever has taken the stand-in since.
  const ino_t there =
      real == 0 ? 0 : look_up_receiver(transport, Endpoint{asked.endpoint().ip, real}.as_peer());
  if (real == 0 || (there != 0 && !owns(there)) || !try_bind(socket, asked.with_port(real))) {
    if (real != 0 && is_held({transport, real}, init)) throw CallError{EADDRINUSE};
    shown_ports_.erase({transport, real});
    real_ports_.erase(shown);
    for (int attempt = 0;; ++attempt) {
      if (attempt == kMostBindAttempts) throw CallError{EADDRINUSE};
      real = pick_free_port(socket);
      const bool is_spoken_for =
          shown_ports_.contains({transport, real}) || real_ports_.contains({transport, real});
      if (!is_spoken_for && try_bind(socket, asked.with_port(real))) break;
    }
  }
  real_ports_[shown] = real;
  shown_ports_[{transport, real}] = shown.second;
  adopt(socket, init);
  sockets_[socket.inode].bound = {transport, real};
}

void OwnPorts::release(Transport transport, std::uint16_t real) {
  const std::lock_guard lock(mutex_);
  if (const auto moved = shown_ports_.extract({transport, real})) {
    real_ports_.erase({transport, moved.mapped()});
  }
}

std::uint16_t OwnPorts::shown_port(Transport transport, std::uint16_t real) const {
  const std::lock_guard lock(mutex_);
  const auto found = shown_ports_.find({transport, real});
  return found == shown_ports_.end() ? real : found->second;
}

bool OwnPorts::has_moved_any() const {
  const std::lock_guard lock(mutex_);
  return !shown_ports_.empty();
}

std::optional<Address> OwnPorts::shown_name(ino_t socket) const {
  const std::lock_guard lock(mutex_);
  const auto found = sockets_.find(socket);
  if (found == sockets_.end()) return std::nullopt;
  const std::optional<Listener>& listener = found->second.listener;
  if (!listener) return std::nullopt;
  return Address::inet(found->second.domain, {listener->real.ip, listener->port});
}

bool OwnPorts::receives(Transport transport, const Endpoint& real,
                        std::uint16_t source_port) const {
  if (const ino_t found = look_up_receiver(transport, real, source_port)) return owns(found);
  // The tables are slow, so they are read only for a port that the sandbox has had.
  const auto has_had_it = [&](const auto& entry) {
    const std::optional<Listener>& listener = entry.second.listener;
    return listener ? listener->real.port == real.port : transport == Transport::Udp;
  };
  if (const std::lock_guard lock(mutex_); std::ranges::none_of(sockets_, has_had_it)) return false;
  const std::vector<ino_t> all = receivers(transport, real);
  return !all.empty() && std::ranges::all_of(all, [this](ino_t inode) { return owns(inode); });
}

std::optional<Endpoint> OwnPorts::find(Transport transport, const Endpoint& target,
                                       std::uint16_t source_port) const {
  std::vector places{target};
  {
    const std::lock_guard lock(mutex_);
    if (sockets_.empty()) return std::nullopt;
    if (const auto moved = real_ports_.find({transport, target.port}); moved != real_ports_.end()) {
      places.insert(places.begin(), {target.ip, moved->second});
    }
  }
  const auto found = std::ranges::find_if(
      places, [&](const Endpoint& real) { return receives(transport, real, source_port); });
  return found == places.end() ? std::nullopt : std::optional(*found);
}

std::vector<Listener> OwnPorts::listeners() const {
  std::map<ino_t, Listener> noted;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [inode, own] : sockets_) {
      if (own.listener) noted.emplace(inode, *own.listener);
    }
  }
  std::set<ino_t> open;
  std::set<Transport> in_doubt;
  for (const auto& [inode, listener] : noted) {
    if (look_up_receiver(listener.transport, listener.real.as_peer()) == inode) {
      open.insert(inode);
    } else {
      in_doubt.insert(listener.transport);
    }
  }
  for (const Transport transport : in_doubt) {
    for_each_inet_socket(transport, [&](const TableEntry& entry) {
      if (transport == Transport::Tcp && entry.state != TCP_LISTEN) return false;
      if (noted.contains(entry.inode)) open.insert(entry.inode);
      return true;
    });
  }

  std::vector<Listener> found;
  found.reserve(open.size());
  for (const ino_t inode : open) found.push_back(noted.at(inode));
  const auto order = [](const Listener& one) {
    return std::tie(one.port, one.transport, one.real);
  };
  std::ranges::sort(found, {}, order);
  found.erase(std::ranges::unique(found, {}, order).begin(), found.end());
  return found;
}

}  // namespace sandlock::broker
