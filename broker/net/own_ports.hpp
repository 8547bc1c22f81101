// The sockets that the sandbox has bound, and which port of the host's stands for each of its own.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "broker/net/handles.hpp"

namespace sandlock::broker {

struct Listener {
  Transport transport = Transport::Tcp;
  std::uint16_t port = 0;  // as the sandbox knows it
  Endpoint real;
};

// Safe from any thread. Failures throw CallError.
class OwnPorts {
 public:
  // `init` is the root of the processes that may hold it.
  void adopt(const Socket& socket, pid_t init);
  // Of one that has been adopted.
  void note_listener(const Socket& socket, std::uint16_t port, const Endpoint& real);
  [[nodiscard]] bool owns(ino_t socket) const;
  [[nodiscard]] bool is_empty() const;

  // Binds it to the stand-in for that port.
  void bind_moved(const Socket& socket, const Address& asked, pid_t init);
  // The kernel has picked this port for another socket.
  void release(Transport transport, std::uint16_t real);
  [[nodiscard]] std::uint16_t shown_port(Transport transport, std::uint16_t real) const;
  [[nodiscard]] bool has_moved_any() const;
  // What a listener was bound to, as the sandbox knows it.
  [[nodiscard]] std::optional<Address> shown_name(ino_t socket) const;

  // Where `target`, which is on loopback, really is. Nothing unless the sandbox receives there.
  [[nodiscard]] std::optional<Endpoint> find(Transport transport, const Endpoint& target,
                                             std::uint16_t source_port = 0) const;
  // Those that are still open, by port.
  [[nodiscard]] std::vector<Listener> listeners() const;

 private:
  using Port = std::pair<Transport, std::uint16_t>;
  struct Own {
    Port bound;  // the stand-in, if it has one
    int domain = 0;
    std::optional<Listener> listener;
  };

  [[nodiscard]] bool receives(Transport transport, const Endpoint& real,
                              std::uint16_t source_port) const;
  [[nodiscard]] bool is_held(Port real, pid_t init) const;
  void forget_closed(pid_t init);

  mutable std::recursive_mutex mutex_;
  std::map<ino_t, Own> sockets_;
  std::map<Port, std::uint16_t> real_ports_;
  std::map<Port, std::uint16_t> shown_ports_;
  size_t forget_at_ = 1024;
};

}  // namespace sandlock::broker
