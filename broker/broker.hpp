// The broker: it decides the calls that Landlock cannot.
#pragma once

#include <memory>

#include "broker/core/context.hpp"
#include "broker/net/own_ports.hpp"
#include "broker/net/unix.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::broker {

class Broker {
 public:
  // Throws PolicyError for a --unix-allow that cannot be granted.
  Broker(const Policy& policy, Context context, std::shared_ptr<Oversight> oversight);

  // Before the first command, while every grant is still where the policy found it.
  void attach(InitHandles init);
  // Starts its thread, which lasts as long as any process can make a call.
  void serve(Fd listener);
  AllowedSockets& allowed_sockets();
  [[nodiscard]] std::shared_ptr<OwnPorts> own_ports() const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // shared with threads that are never joined
};

}  // namespace sandlock::broker
