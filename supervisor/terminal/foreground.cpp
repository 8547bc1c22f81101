// When the caller is a script or an SDK's host, a witness stands in for it. This is a process
// outside the confinement that sits in the command's group. It passes Ctrl-C and Ctrl-\ on to a
// script's group, which would have got them with no sandbox, and it can tell them from signals that
// the workload sent. It also returns the terminal if the supervisor is killed.
#include "supervisor/terminal/foreground.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/signals.hpp"

namespace sandlock::supervisor {
namespace {

struct LoanState {
  bool lent = false;
  termios modes{};
};

bool is_dead_group(pid_t group) {
  return group > 1 && kill(-group, 0) != 0 && errno == ESRCH;
}

// The parent may have threads, so this makes system calls only.
[[noreturn]] void run_witness(int terminal, pid_t caller_group, int orders, int signals, int init) {
  mask_all_signals(true);
  close_others(0, std::array{terminal, orders, signals, init});
  prctl(PR_SET_NAME, "sandlock-tty");
  LoanState state;
  for (bool open = true; open;) {
    std::array<pollfd, 2> inputs{{{orders, POLLIN, 0}, {signals, POLLIN, 0}}};
    poll(inputs.data(), inputs.size(), -1);
    if (inputs[0].revents != 0) open = read(orders, &state, sizeof state) > 0;
    while (const auto signal = next_signal(signals)) {
      if (signal->ssi_code == SI_KERNEL) kill(-caller_group, static_cast<int>(signal->ssi_signo));
    }
  }
  setpgid(0, 0);  // as in `recall_witness`, since even a zombie holds its group
  if (!state.lent) _exit(0);

  const auto restore = [&] {
    if (tcsetpgrp(terminal, caller_group) == 0) tcsetattr(terminal, TCSANOW, &state.modes);
  };
  restore();
  // A shell inside may take the terminal once more as init ends it.
  pollfd init_exit{init, POLLIN, 0};
  if (init >= 0 && poll(&init_exit, 1, -1) > 0 && is_dead_group(tcgetpgrp(terminal))) restore();
  _exit(0);
}

}  // namespace

std::unique_ptr<TerminalLoan> TerminalLoan::open(pid_t caller, pid_t init) {
  if (getsid(caller) != getsid(0)) return nullptr;
  Fd terminal = open_path("/dev/tty", O_RDWR | O_NOCTTY);
  if (!terminal && errno == EMFILE) fail("open the terminal");
  if (!terminal) return nullptr;
  return std::make_unique<TerminalLoan>(std::move(terminal), caller, init);
}

TerminalLoan::TerminalLoan(Fd terminal, pid_t caller, pid_t init)
    : terminal_(std::move(terminal)), caller_group_(check(getpgid(caller), "find the caller")) {
  // A job that is just us has a shell that sees to all this.
  if (caller_group_ != getpid()) start_witness(init, /*relay=*/caller == getpid());
}

void TerminalLoan::start_witness(pid_t init, bool relay) {
  Pipe orders = make_pipe();
  // An SDK's host is like a shell: it learns of a Ctrl-C from the command's status.
  const Fd signals = relay ? make_signalfd({SIGINT, SIGQUIT}) : make_signalfd({});
  const Fd init_handle = open_pidfd(init);
  // With no exit signal, waitpid(-1) does not count it as part of the sandbox.
  witness_ = check(static_cast<pid_t>(syscall(SYS_clone, 0, 0, 0, 0, 0)), "start a process");
  if (witness_ == 0) {
    run_witness(terminal(), caller_group_, orders.read.get(), signals.get(), init_handle.get());
  }
  setpgid(witness_, witness_);
  to_witness_ = std::move(orders.write);
}

TerminalLoan::~TerminalLoan() {
  if (witness_ == 0) return;
  if (lent_ && is_dead_group(tcgetpgrp(terminal()))) tcsetpgrp(terminal(), caller_group_);
  set_lent(false);
  to_witness_.reset();
  kill(witness_, SIGCONT);
  retry([&] { return waitpid(witness_, nullptr, __WCLONE); });
}

void TerminalLoan::set_lent(bool lent) {
  lent_ = lent;
  const LoanState state{lent, modes_.value_or(termios{})};
  if (to_witness_)
    write_all(to_witness_.get(), {reinterpret_cast<const char*>(&state), sizeof state});
}

void TerminalLoan::lent_to(pid_t group) {
  holder_ = group;
  if (witness_ != 0) setpgid(witness_, group);
}

bool TerminalLoan::hand_over() {
  termios modes{};
  if (holder_ == 0 || tcgetpgrp(terminal()) != caller_group_ || tcgetattr(terminal(), &modes) != 0)
    return false;
  if (!modes_) modes_ = modes;
  set_lent(true);
  return tcsetpgrp(terminal(), holder_) == 0;
}

bool TerminalLoan::take_back(const Lister& members) {
  const pid_t group = tcgetpgrp(terminal());
  if (group <= 0) return false;  // hung up
  // Even unlent, since a process in the background can take a terminal for itself.
  const bool ours =
      group != caller_group_ && ((lent_ && (group == holder_ || is_dead_group(group))) ||
                                 std::ranges::count(members(), group, &ProcessInfo::group) > 0);
  if (ours) {
    holder_ = group;
    tcsetpgrp(terminal(), caller_group_);
  }
  const bool was_lent = lent_;
  set_lent(false);
  return ours || (was_lent && group == caller_group_);
}

void TerminalLoan::recall_witness() const {
  if (witness_ != 0) setpgid(witness_, witness_);
}

void TerminalLoan::end(const Lister& members, bool clean) {
  recall_witness();
  termios now{};
  if (!take_back(members) || !modes_ || tcgetattr(terminal(), &now) != 0) return;
  // What `stty` set on purpose stays, as with no sandbox. Raw mode never does.
  const bool left_raw = (modes_->c_lflag & ~now.c_lflag & ICANON) != 0;
  if (!clean || left_raw) tcsetattr(terminal(), TCSANOW, &*modes_);
}

}  // namespace sandlock::supervisor
