#include "supervisor/lifecycle/status.hpp"

#include <sys/wait.h>

#include <cerrno>

#include "base/text.hpp"

namespace sandlock::supervisor {

Outcome describe_end(std::optional<int> wait_status, std::optional<ExitReason> cause) {
  const int status = wait_status.value_or(SIGKILL);
  const bool exited = WIFEXITED(status);
  Outcome outcome{.reason = cause.value_or(exited ? ExitReason::Exited : ExitReason::Signaled),
                  .signal = exited ? -1 : WTERMSIG(status)};
  if (outcome.reason == ExitReason::Exited) {
    outcome.status = outcome.exit_code = WEXITSTATUS(status);
  } else if (outcome.reason == ExitReason::Timeout) {
    outcome.status = kStatusTimeout;
  } else {
    // A command that we ended has not succeeded, even if its handler exits with 0.
    outcome.status = 128 + (exited ? SIGTERM : outcome.signal);
  }
  return outcome;
}

std::string describe_survivors(const ProcessList& survivors) {
  std::string text = "these processes outlived SIGKILL, stuck in the kernel:";
  for (const ProcessInfo& survivor : survivors) text += cat(' ', survivor.pid);
  return text;
}

}  // namespace sandlock::supervisor
