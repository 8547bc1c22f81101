// The sockets that the sandbox has bound, and which port of the host's stands for each of its own.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "broker/net/callers.hpp"

namespace sandlock::broker {

struct Listener {
  Transport transport = Transport::Tcp;
  std::uint16_t port = 0;  // as the sandbox knows it
  Endpoint real;
  bool is_screened = false;  // it is given only the callers that `Callers` knows
};

// The broker's thread records the sockets, and any thread may do the rest. `init` is the root of
// the processes that may hold them. Failures throw CallError.
class OwnPorts {
 public:
  Callers callers;

  void adopt(const Socket& socket, pid_t init);
  // For one that has just been bound, by the kernel's choice or to the port that it asked for.
  void adopt_bound(const Socket& socket, pid_t init);
  // Binds it to the stand-in for that port.
  void bind_moved(const Socket& socket, const Address& asked, pid_t init);
  void note_listener(const Socket& socket, const Listener& listener);
  // From now on, a port may have several receivers.
  void note_reuse_of_ports() { may_share_ports_ = true; }

  [[nodiscard]] bool owns(ino_t socket) const;
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool has_moved_any(Transport transport) const;
  [[nodiscard]] bool has_screened_any() const { return has_screened_any_; }
  [[nodiscard]] std::uint16_t shown_port(Transport transport, std::uint16_t real) const;
  // Also its socket's family.
  [[nodiscard]] std::optional<std::pair<Listener, int>> listener_at(ino_t socket) const;
  // Where `target`, which is on loopback, really is. Nothing unless the sandbox receives there.
  [[nodiscard]] std::optional<Endpoint> find(Transport transport, const Endpoint& target,
                                             std::uint16_t source_port = 0) const;
  // Those that are still open, by port.
  [[nodiscard]] std::vector<Listener> listeners() const;

 private:
  using Port = std::pair<Transport, std::uint16_t>;
  struct Own {
    Port bound;  // on the host
    int domain = 0;
    std::optional<Listener> listener;
  };

  [[nodiscard]] bool receives(Transport transport, const Endpoint& real,
                              std::uint16_t source_port) const;
  [[nodiscard]] bool is_held(Port real, pid_t init) const;
  void forget_closed(pid_t init);
  void forget_stand_in(Port real);

  mutable std::mutex mutex_;  // never held during a scan
  std::map<ino_t, Own> sockets_;
  std::map<Port, std::uint16_t> real_ports_;
  std::map<Port, std::uint16_t> shown_ports_;
  size_t forget_at_ = 1024;
  std::atomic<bool> may_share_ports_ = false;
  std::atomic<bool> has_screened_any_ = false;
};

}  // namespace sandlock::broker
