// Blocking on a socket in the workload's place.
#pragma once

#include <chrono>
#include <optional>

#include "broker/core/signal_watch.hpp"

namespace sandlock::broker {

class SocketWait {
 public:
  // `timeout_option` is SO_SNDTIMEO or SO_RCVTIMEO.
  SocketWait(const Call& call, int socket, int timeout_option);

  // Waits a short while for `events`, or with 0 just waits. Returns 0 if it is worth trying again,
  // and else the error that the call should end with: `timed_out`, or one for a signal.
  int pause(short events, int timed_out);

 private:
  const Call& call_;
  int socket_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  SignalWatch signals_;
};

}  // namespace sandlock::broker
