// A supervisor that has been stopped enforces no timeout and answers nothing. Clients look out for
// that once an answer is due. Silence alone would not show it, since a grace can be long.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>

#include "base/fd.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {

class SupervisorStopped : public SandboxError {
 public:
  explicit SupervisorStopped(pid_t pid);
};

class StallWatch {
 public:
  explicit StallWatch(pid_t supervisor) : supervisor_(supervisor) {}

  // An answer is due after `delay`. The earliest of such times stands.
  void expect_answer(std::chrono::milliseconds delay = {});
  void cancel();

  // Readable when `check` has something to do; -1 if no answer has ever been due.
  [[nodiscard]] int fd() const { return timer_.get(); }
  // Throws SupervisorStopped. Never blocks.
  void check();

 private:
  pid_t supervisor_;
  Fd timer_;
  std::optional<std::chrono::steady_clock::time_point> due_;
  bool was_stopped_ = false;
};

bool is_stopped(pid_t supervisor);
// Continues a supervisor that is stopped, since it has to run in order to end.
void wake_supervisor(pid_t supervisor);

}  // namespace sandlock::protocol
