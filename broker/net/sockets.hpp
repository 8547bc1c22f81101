// The broker's socket calls. It judges its own copy of each address, and then makes the call itself
// on the workload's socket.
#pragma once

#include "broker/core/routes.hpp"
#include "broker/net/inet.hpp"
#include "broker/net/serving.hpp"
#include "broker/net/unix.hpp"

namespace sandlock::broker {

class Sockets {
 public:
  Sockets(Routes& routes, const Context& context, const AllowedSockets& allowed, OwnPorts& own,
          const FileBroker* files);
  Sockets(const Sockets&) = delete;
  Sockets& operator=(const Sockets&) = delete;

 private:
  Destination judge(const Call& call, const Socket& socket, const Address& address,
                    bool connecting);
  Verdict on_socket(const Call& call);
  Verdict on_connect(const Call& call);
  Verdict on_bind(const Call& call);
  Verdict on_listen(const Call& call);
  Verdict on_accept(const Call& call, int flags);
  Verdict on_name(const Call& call, bool of_peer);
  Verdict on_sendto(const Call& call);
  Verdict on_sendmsg(const Call& call, bool many);
  Verdict on_receive(const Call& call, bool with_header);

  std::shared_ptr<SocketHandles> handles_;
  OwnPorts& own_;
  InetGate inet_;
  ServingGate serving_;
  UnixGate unix_;
  // Landlock refuses whatever a swapped address or descriptor could reach, so a call that needs no
  // grant can be left to the kernel, which keeps the caller's credentials and blocking exact.
  bool send_backstop_;
  bool connect_backstop_;
};

}  // namespace sandlock::broker
