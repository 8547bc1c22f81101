// A call that the broker has taken no longer sees signals, so whoever lets it wait looks out for
// them.
#pragma once

#include <cstdint>

#include "broker/core/call.hpp"

namespace sandlock::broker {

class SignalWatch {
 public:
  // Between two looks. It grows with the number of calls that wait and with the cost of a look,
  // or the looks alone would fill the machine.
  static int slice_ms();
  static int slice_ms(std::int64_t waiting_calls, std::int64_t cost_us);

  // `heeded` has a bit for each signal that counts, as in /proc/PID/status.
  explicit SignalWatch(std::uint64_t heeded = UINT64_MAX) : heeded_(heeded) {}

  // The error that the call should end with because of a signal: ERESTARTSYS or EINTR. 0 if none.
  int look(const Call& call);

 private:
  std::uint64_t heeded_;
  bool seen_ = false;
};

}  // namespace sandlock::broker
