// Waiting on descriptors from any number of threads and event loops at once.
#pragma once

#include <poll.h>

#include <chrono>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/fd.hpp"

namespace sandlock::client {

using Duration = std::optional<std::chrono::milliseconds>;
using Watches = std::vector<pollfd>;

// Moves a descriptor above 2. In a host that closed its streams, ours would be taken for them.
Fd lift(Fd fd);

// A condition that poll can see. One thread may consume what another is waiting for, so the state
// that results is mirrored here, and every waiter wakes.
class Flag {
 public:
  void set(bool raised);
  // Made on first use.
  int fd();

 private:
  std::mutex mutex_;
  bool raised_ = false;
  Fd event_;
};

class Deadline {
 public:
  explicit Deadline(Duration timeout = {});

  // As poll takes it.
  [[nodiscard]] int milliseconds_left() const;
  [[nodiscard]] bool passed() const { return milliseconds_left() == 0; }

 private:
  std::optional<std::chrono::steady_clock::time_point> end_;
};

// Returns when a descriptor is ready, the deadline passes or a stop is requested, or earlier.
void await(Watches watches, const Deadline& deadline = Deadline(),
           const std::stop_token& stop = {});

// For a binding whose interpreter has a lock to give up: each poll of `await` is made through it.
// Set it before any other call.
using PollFunction = int (*)(pollfd*, nfds_t, int);
void set_poll_function(PollFunction function);

// One descriptor that is readable whenever one of a changing set is.
class Poller {
 public:
  [[nodiscard]] bool in_use() const { return static_cast<bool>(epoll_); }
  [[nodiscard]] int fd() const { return epoll_.get(); }
  // The descriptors of the last set must still be open.
  int assign(const Watches& watches);

 private:
  Fd epoll_;
  std::vector<int> members_;
};

}  // namespace sandlock::client
