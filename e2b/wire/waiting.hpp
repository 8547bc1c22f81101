// Waiting on descriptors, with a deadline.
#pragma once

#include <poll.h>

#include <chrono>
#include <span>

#include "base/fd.hpp"

namespace sandlock::e2b {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNever = Deadline::max();

// poll(2). False if the deadline comes first.
bool wait_for(std::span<pollfd> fds, Deadline deadline = kNever);
bool wait_for(int fd, short events, Deadline deadline = kNever);

// Lets one thread wake another that is in `wait_for`.
class Bell {
 public:
  Bell();

  // Readable from `ring` until `silence`.
  [[nodiscard]] int fd() const { return fd_.get(); }
  void ring() const;
  void silence() const;

 private:
  Fd fd_;
};

}  // namespace sandlock::e2b
