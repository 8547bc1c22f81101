#include "base/signals.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

#include "base/error.hpp"

namespace sandlock {
namespace {

constexpr size_t kKernelSetBytes = sizeof(std::uint64_t);

// The raw call, because the C library hides the signals that it keeps for itself.
void set_default(int signal) {
  const std::array<std::uint64_t, 4> default_action{};
  syscall(SYS_rt_sigaction, signal, default_action.data(), nullptr, kKernelSetBytes);
}

}  // namespace

sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void reset_signal_actions() {
  for (int signal = 1; signal < NSIG; ++signal) set_default(signal);
}

void mask_all_signals(bool blocked) {
  const std::uint64_t mask = blocked ? UINT64_MAX : 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, kKernelSetBytes);
}

Fd make_signalfd(std::initializer_list<int> signals) {
  const sigset_t set = signal_set(signals);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return Fd(check(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"));
}

std::optional<signalfd_siginfo> next_signal(int signalfd) {
  signalfd_siginfo info{};
  if (read(signalfd, &info, sizeof info) != sizeof info) return std::nullopt;
  return info;
}

bool IgnoredSignals::covers(const signalfd_siginfo& info) const {
  const bool key =
      (info.ssi_signo == SIGINT || info.ssi_signo == SIGQUIT) && info.ssi_code == SI_KERNEL;
  return (hangup_ && info.ssi_signo == SIGHUP) || (keys_ && key);
}

void take_default_action(int signal, bool whole_group) {
  const sigset_t set = signal_set({signal});
  sigset_t before;
  set_default(signal);
  kill(whole_group ? 0 : getpid(), signal);
  pthread_sigmask(SIG_UNBLOCK, &set, &before);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void die_of(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  take_default_action(signal);
  _exit(128 + signal);
}

}  // namespace sandlock
