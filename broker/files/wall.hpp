// The thread that acts on files for the workload. It carries the workload's Landlock rules, so a
// mistake in the broker gives away no more than the grants. Those rules also keep it from reading
// the workload's memory, which is why it is a second thread.
#pragma once

#include <sys/stat.h>

#include <optional>

#include "broker/core/context.hpp"
#include "broker/core/routes.hpp"
#include "broker/files/partner.hpp"

namespace sandlock::broker {

// For the handlers of calls, which run one at a time.
class Wall {
 public:
  using Act = Partner::Act;

  explicit Wall(const InitHandles& init) : init_(init) {}

  // Throws the act's errno value as a CallError.
  int run(const Act& act);
  // The same for a call. One that somebody has allowed just this once needs no wall, and gains no
  // rule that would stay.
  int run(const Call& call, const Act& act) {
    return call.was_excused() ? checked(act()) : run(act);
  }

  // For an answer that may block for good: it gets a thread and a wall of its own, and a signal to
  // the caller makes its system call fail with EINTR.
  [[nodiscard]] Verdict answer_apart(const Call& call, Routes::Handler act) const;

 private:
  void renew();

  const InitHandles& init_;
  unsigned generation_ = 0;  // of the rules that the thread has
  std::optional<Partner> thread_;
};

// Gives this process the caller's umask for as long as it lives. No other thread makes a file
// outside our private folders while the workload runs.
class CallersMask {
 public:
  explicit CallersMask(mode_t mask) : ours_(umask(mask & ~S_IRWXU)), owners_(mask & S_IRWXU) {}
  CallersMask(const CallersMask&) = delete;
  CallersMask& operator=(const CallersMask&) = delete;
  ~CallersMask() { umask(ours_); }

  [[nodiscard]] mode_t apply(mode_t mode) const { return mode & ~owners_; }

 private:
  mode_t ours_;
  mode_t owners_;
};

}  // namespace sandlock::broker
