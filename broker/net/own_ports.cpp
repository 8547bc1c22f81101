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

void OwnPorts::forget_stand_in(Port real) {
  const std::lock_guard lock(mutex_);
  if (const auto moved = shown_ports_.extract(real))
    real_ports_.erase({real.first, moved.mapped()});
}

void OwnPorts::forget_closed(pid_t init) {
  const std::set<ino_t> used = sockets_in_use(init);
  const std::lock_guard lock(mutex_);
  std::erase_if(sockets_, [&](const auto& entry) { return !used.contains(entry.first); });
  std::set<Port> held;
  for (const auto& [inode, own] : sockets_) held.insert(own.bound);
  std::erase_if(shown_ports_, [&](const auto& entry) { return !held.contains(entry.first); });
  std::erase_if(real_ports_, [&](const auto& entry) {
    return !held.contains({entry.first.first, entry.second});
  });
  forget_at_ = std::max(forget_at_, 2 * sockets_.size());
}

// No table of the kernel's shows a socket that is bound and does not listen yet.
bool OwnPorts::is_held(Port real, pid_t init) const {
  const auto has_had_it = [&](const auto& entry) { return entry.second.bound == real; };
  if (std::ranges::none_of(sockets_, has_had_it)) return false;
  const std::set<ino_t> used = sockets_in_use(init);
  return std::ranges::any_of(
      sockets_, [&](const auto& entry) { return has_had_it(entry) && used.contains(entry.first); });
}

void OwnPorts::adopt(const Socket& socket, pid_t init) {
  if (sockets_.size() >= forget_at_) forget_closed(init);
  const std::lock_guard lock(mutex_);
  sockets_[socket.inode].domain = socket.domain;
}

void OwnPorts::adopt_bound(const Socket& socket, pid_t init) {
  const Port real{socket.transport(), Address::of(socket.fd.get()).endpoint().port};
  if (shown_ports_.contains(real) && !is_held(real, init)) forget_stand_in(real);
  adopt(socket, init);
  const std::lock_guard lock(mutex_);
  sockets_[socket.inode].bound = real;
}

// Sockets that are open on one port share its stand-in, so that the kernel settles their conflicts.
void OwnPorts::bind_moved(const Socket& socket, const Address& asked, pid_t init) {
  const Transport transport = socket.transport();
  const Port shown{transport, asked.endpoint().port};
  const auto known = real_ports_.find(shown);
  // A port that the kernel picked stands for itself.
  const Port earlier{transport, known != real_ports_.end() ? known->second : shown.second};
  if (shown_port(transport, earlier.second) == shown.second && is_held(earlier, init)) {
    // With SO_REUSEPORT it could share the traffic of another, on another address.
    const auto there = receivers(transport, {asked.endpoint().ip, earlier.second});
    if (!std::ranges::all_of(there, [this](ino_t inode) { return owns(inode); }) ||
        !try_bind(socket, asked.with_port(earlier.second))) {
      throw CallError{EADDRINUSE};
    }
    return adopt_bound(socket, init);
  }
  if (known != real_ports_.end()) forget_stand_in(earlier);
  for (int attempt = 0; attempt < kMostBindAttempts; ++attempt) {
    const Port real{transport, pick_free_port(socket)};
    if (shown_ports_.contains(real) || real_ports_.contains(real) ||
        !try_bind(socket, asked.with_port(real.second)))
      continue;
    adopt_bound(socket, init);
    const std::lock_guard lock(mutex_);
    real_ports_[shown] = real.second;
    shown_ports_[real] = shown.second;
    return;
  }
  throw CallError{EADDRINUSE};
}

void OwnPorts::note_listener(const Socket& socket, const Listener& listener) {
  const std::lock_guard lock(mutex_);
  sockets_[socket.inode] = {{listener.transport, listener.real.port}, socket.domain, listener};
  if (listener.is_screened) has_screened_any_ = true;
}

bool OwnPorts::owns(ino_t socket) const {
  const std::lock_guard lock(mutex_);
  return sockets_.contains(socket);
}

bool OwnPorts::is_empty() const {
  const std::lock_guard lock(mutex_);
  return sockets_.empty();
}

bool OwnPorts::has_moved_any(Transport transport) const {
  const std::lock_guard lock(mutex_);
  const auto first = shown_ports_.lower_bound({transport, 0});
  return first != shown_ports_.end() && first->first.first == transport;
}

std::uint16_t OwnPorts::shown_port(Transport transport, std::uint16_t real) const {
  const std::lock_guard lock(mutex_);
  const auto found = shown_ports_.find({transport, real});
  return found == shown_ports_.end() ? real : found->second;
}

std::optional<std::pair<Listener, int>> OwnPorts::listener_at(ino_t socket) const {
  const std::lock_guard lock(mutex_);
  const auto found = sockets_.find(socket);
  if (found == sockets_.end()) return std::nullopt;
  const Own& own = found->second;
  if (!own.listener) return std::nullopt;
  return std::pair(*own.listener, own.domain);
}

bool OwnPorts::receives(Transport transport, const Endpoint& real,
                        std::uint16_t source_port) const {
  if (const ino_t found = may_share_ports_ ? 0 : look_up_receiver(transport, real, source_port)) {
    return owns(found);
  }
  // A UDP socket may have been bound by its first send.
  const auto may_be_it = [&](const auto& entry) {
    const std::uint16_t port = entry.second.bound.second;
    return port == real.port || (port == 0 && transport == Transport::Udp);
  };
  if (const std::lock_guard lock(mutex_); std::ranges::none_of(sockets_, may_be_it)) return false;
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
