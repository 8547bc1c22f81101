#include "supervisor/lifecycle/jobs.hpp"

#include <unistd.h>

#include <ctime>

#include "base/signals.hpp"
#include "protocol/recall.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {
namespace {

// Continues this process at a deadline, so that stopping the job does not stop its timeout.
class Alarm {
 public:
  explicit Alarm(std::optional<Clock::time_point> deadline) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGCONT;
    if (!deadline || timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) return;
    armed_ = true;
    // It repeats, in case it first fires just before we stop.
    const auto at = std::chrono::nanoseconds(deadline->time_since_epoch()).count();
    const itimerspec when{.it_interval = {0, 100'000'000},
                          .it_value = {at / 1'000'000'000, at % 1'000'000'000}};
    timer_settime(timer_, TIMER_ABSTIME, &when, nullptr);
  }
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() {
    if (armed_) timer_delete(timer_);
  }

 private:
  timer_t timer_{};
  bool armed_ = false;
};

bool take_pending(int signal) {
  const sigset_t set = signal_set({signal});
  const timespec now{};
  return sigtimedwait(&set, nullptr, &now) == signal;
}

}  // namespace

Jobs::Jobs(Loop& loop, Sandbox& sandbox) : sandbox_(sandbox) {
  std::signal(SIGCHLD, SIG_DFL);  // ignored, it would make the kernel reap our children
  const sigset_t unwanted = signal_set({SIGPIPE, SIGXFSZ, SIGTTOU, SIGTTIN});
  pthread_sigmask(SIG_BLOCK, &unwanted, nullptr);
  signals_ =
      Watch(loop, make_signalfd({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH,
                                 SIGTSTP, SIGCONT, SIGCHLD, protocol::kRecallSignal}));
  signals_.on_readable([this] {
    while (const auto info = next_signal(signals_.fd())) on_signal(*info);
  });
}

void Jobs::on_signal(const signalfd_siginfo& info) {
  const auto signal = static_cast<int>(info.ssi_signo);
  Command* main = sandbox_.main();
  TerminalLoan* loan = main != nullptr ? main->loan() : nullptr;
  const bool key = signal == SIGINT || signal == SIGQUIT;
  if (signal == SIGCHLD) {
    sandbox_.reap();
  } else if (signal == protocol::kRecallSignal) {
    if (!sandbox_.ended()) sandbox_.restore_registration();
  } else if (signal == SIGCONT) {
    if (loan != nullptr && main->running() && !main->parked()) loan->hand_over();
  } else if (signal == SIGTSTP && loan == nullptr) {
    suspend(SIGTSTP, nullptr);
  } else if (key && loan != nullptr && static_cast<pid_t>(info.ssi_pid) == loan->witness() &&
             info.ssi_code == SI_USER) {
    return;  // the command got this one from the terminal
  } else if (!ignored_.covers(info)) {
    forward(signal);
  }
}

void Jobs::forward(int signal) {
  const bool ends = signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
  if (Command* main = sandbox_.main(); main != nullptr && main->running() && !main->parked()) {
    main->signal_group(signal);
    // A terminal that hangs up also wakes whatever is stopped on it.
    if (signal == SIGHUP && main->loan() != nullptr) main->signal_group(SIGCONT);
  } else if (ends) {
    sandbox_.end(ExitReason::Killed);
  }
}

void Jobs::on_command_stopped(Command& command, int signal) {
  if (sandbox_.paused() || sandbox_.ending()) return;
  TerminalLoan& loan = *command.loan();
  const bool wants_terminal = signal == SIGTTIN || signal == SIGTTOU;
  // A shell's `fg` tells a job nothing if it was running, so this is how we find out.
  if (!(wants_terminal && loan.hand_over()) && !suspend(signal, &command)) {
    // Nobody would ever continue us. The kernel treats such a job in the same way.
    if (signal == SIGSTOP) return;
    if (wants_terminal) command.signal_group(SIGHUP);
  }
  command.signal_group(SIGCONT);
}

bool Jobs::suspend(int signal, Command* on_terminal) {
  // Nothing may run while its broker and its limits sleep.
  sandbox_.drain_workers();
  const Lister members = sandbox_.lister();
  const ProcessList frozen = freeze(members);
  TerminalLoan* loan = on_terminal != nullptr ? on_terminal->loan() : nullptr;
  const pid_t own_group = getpgrp();
  if (loan != nullptr) {
    loan->take_back(members);
    // An SDK's host is the job. We join it, so that `fg` continues us too.
    if (own_group != loan->caller_group()) setpgid(0, loan->caller_group());
  }

  take_pending(SIGCONT);
  const Alarm alarm(sandbox_.next_deadline());
  // The terminal's signals would have gone to the whole job. SIGSTOP is aimed at one process.
  take_default_action(signal == SIGSTOP ? SIGTSTP : signal,
                      /*whole_group=*/loan != nullptr && signal != SIGSTOP);
  const bool continued = take_pending(SIGCONT);
  // `kill %1` sends this with the SIGCONT. It must come before the command can stop again.
  if (take_pending(SIGTERM)) forward(SIGTERM);

  if (getpgrp() != own_group) setpgid(0, 0);
  if (loan != nullptr) loan->hand_over();
  thaw(frozen);
  return continued;
}

}  // namespace sandlock::supervisor
