// Signal masks, and signals as a descriptor.
#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>
#include <optional>

#include "base/fd.hpp"

namespace sandlock {

sigset_t signal_set(std::initializer_list<int> signals);
bool is_ignored(int signal);
// Gives every signal its default action, the C library's own included.
void reset_signal_actions();
// Blocks all signals in this thread, or none.
void mask_all_signals(bool blocked);

// Blocks the signals in this thread, and returns a non-blocking descriptor that reports them.
Fd make_signalfd(std::initializer_list<int> signals);
std::optional<signalfd_siginfo> next_signal(int signalfd);

// What our caller has arranged to ignore, as nohup and `&` in a script do. A blocked signal is
// queued even if it is ignored, so those who forward signals ask here.
class IgnoredSignals {
 public:
  [[nodiscard]] bool covers(const signalfd_siginfo& info) const;

 private:
  bool hangup_ = is_ignored(SIGHUP);
  bool keys_ = is_ignored(SIGINT);
};

// Sends `signal` to this process, or to its whole group, and takes the default action for it here.
// For a stop signal, this returns once the process is continued.
void take_default_action(int signal, bool whole_group = false);
// Ends this process by `signal`, with no core dump, so that its parent sees why.
[[noreturn]] void die_of(int signal);

}  // namespace sandlock
