// Verdicts on binding and listening. Refusals are recorded, and thrown as CallError.
#pragma once

#include <map>

#include "broker/core/context.hpp"
#include "broker/net/own_ports.hpp"

namespace sandlock::broker {

// From now on, and for good, a UDP socket receives only what comes over the loopback device.
void receive_only_from_loopback(int socket);

class ServingGate {
 public:
  ServingGate(const Context& context, OwnPorts& own) : context_(context), own_(own) {}

  void bind(const Call& call, const Socket& socket, const Address& address);
  void listen(const Call& call, const Socket& socket, int backlog);
  // getsockname, and getpeername. `socket` is nothing if the broker cannot get hold of it.
  [[nodiscard]] Verdict tell_name(const Call& call, const std::optional<Socket>& socket,
                                  bool of_peer) const;

 private:
  [[nodiscard]] Endpoint shown_address(const Socket& socket) const;
  void note_listener(const Call& call, const Socket& socket);

  const Context& context_;
  OwnPorts& own_;
  std::map<ino_t, std::string> excused_;  // sockets that somebody let it bind, and where
};

}  // namespace sandlock::broker
