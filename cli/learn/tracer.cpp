#include "cli/learn/tracer.hpp"

#include <seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.hpp"
#include "base/signals.hpp"
#include "base/startup.hpp"
#include "base/text.hpp"
#include "confine/syscalls.hpp"
#include "confine/view/apparmor.hpp"

namespace sandlock::learn {
namespace {

using Clock = std::chrono::steady_clock;
using Filter = std::unique_ptr<void, decltype(&seccomp_release)>;

constexpr auto kGrace = std::chrono::seconds(2);
constexpr int kSyscallStop = SIGTRAP | 0x80;
constexpr long kTraceOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACESECCOMP |
                               PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                               PTRACE_O_TRACECLONE;

Filter make_filter(const TraceRequest& request) {
  Filter filter(seccomp_init(SCMP_ACT_ALLOW), &seccomp_release);
  const auto require = [](int result) {
    if (result < 0) fail("build the filter for learning", -result);
  };
  require(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW));
  for (const std::string_view name : words(request.calls)) {
    const int number = confine::syscall_number(name);
    if (number >= 0) require(seccomp_rule_add(filter.get(), SCMP_ACT_TRACE(0), number, 0));
  }
  const scmp_arg_cmp size{2, SCMP_CMP_EQ, request.read_size, 0};
  require(seccomp_rule_add_array(filter.get(), SCMP_ACT_TRACE(0), SYS_read, 1, &size));
  // A sandbox has no io_uring, and what goes through it would not be seen.
  require(seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOSYS), SYS_io_uring_setup, 0));
  return filter;
}

// We have one thread, so the child may allocate.
[[noreturn]] void become_command(const TraceRequest& request, const Filter& filter, int go,
                                 int failure) {
  std::vector<char*> argv;
  argv.reserve(request.argv.size() + 1);
  for (const std::string& word : request.argv) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  char byte = 0;
  if (retry([&] { return read(go, &byte, 1); }) != 1) _exit(1);
  setenv("TMPDIR", request.temporary_folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  if (request.output_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  restore_callers_umask();
  reset_signal_actions();
  mask_all_signals(false);
  int error = confine::leave_apparmor_profile() ? seccomp_load(filter.get()) : -errno;
  if (error == 0) {
    execvp(argv.front(), argv.data());
    error = errno;
  }
  write_all(failure, cat(error));
  _exit(1);
}

class Tracer {
 public:
  Tracer(const TraceRequest& request, pid_t main) : request_(request), main_(main) {
    threads_[main];
    if (request.timeout) deadline_ = Clock::now() + *request.timeout;
  }

  TraceResult run(const sigset_t& signals) {
    while (!threads_.empty()) {
      int status = 0;
      const pid_t thread = check(waitpid(-1, &status, __WALL | WNOHANG), "wait for the command");
      if (thread > 0) on_status(thread, status);
      if (Clock::now() >= deadline_) escalate();
      if (!threads_.empty()) take_signal(signals, thread == 0);
    }
    return result_;
  }

 private:
  struct Pending {
    std::array<std::uint64_t, 6> arguments{};
    Completion completion;
  };

  void take_signal(const sigset_t& signals, bool wait) const {
    using std::chrono::nanoseconds;
    const nanoseconds longest = std::chrono::seconds(wait ? 1000 : 0);
    const auto left = std::clamp<nanoseconds>(deadline_ - Clock::now(), {}, longest).count();
    const timespec patience{left / 1'000'000'000, left % 1'000'000'000};
    siginfo_t info{};
    const int signal = sigtimedwait(&signals, &info, &patience);
    // The terminal's own signals have reached the command already, as it is in our group.
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL && main_ > 0) {
      kill(main_, signal);
    }
  }

  // A tracee's id cannot be reused until we have waited for it.
  void end(pid_t thread) const {
    if (ending_ != 0 && tgkill(thread, thread, 0) == 0) {
      kill(thread, ending_);
      kill(thread, SIGCONT);
    }
  }

  void escalate() {
    if (ending_ == 0 && main_ > 0) result_.timed_out = true;
    ending_ = ending_ == 0 ? SIGTERM : SIGKILL;
    deadline_ = Clock::now() + kGrace;
    for (const auto& [thread, pending] : threads_) end(thread);
  }

  void meet(pid_t thread) {
    if (threads_.try_emplace(thread).second && ending_ == SIGKILL) end(thread);
  }

  void on_status(pid_t thread, int status) {
    if (!WIFSTOPPED(status)) {
      threads_.erase(thread);
      if (thread == main_) {
        result_.wait_status = status;
        main_ = 0;
        if (ending_ == 0) escalate();
      }
      return;
    }
    meet(thread);
    const int signal = WSTOPSIG(status);
    const int event = status >> 16;
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
      ptrace(PTRACE_LISTEN, thread, 0, 0);  // stopped by job control
      return;
    }
    if (event == PTRACE_EVENT_SECCOMP || signal == kSyscallStop) {
      on_call(thread);
    } else if (event != 0 && event != PTRACE_EVENT_STOP) {
      on_event(thread, event);
    }
    const long deliver = event == 0 && signal != kSyscallStop ? signal : 0;
    ptrace(threads_[thread].completion ? PTRACE_SYSCALL : PTRACE_CONT, thread, 0, deliver);
  }

  void on_event(pid_t thread, int event) {
    unsigned long message = 0;
    if (ptrace(PTRACE_GETEVENTMSG, thread, 0, &message) != 0) return;
    const auto other = static_cast<pid_t>(message);
    siginfo_t info{};
    if (event != PTRACE_EVENT_EXEC) {
      // The new child may have come and gone already.
      if (waitid(P_PID, other, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) meet(other);
    } else if (other != thread) {  // a thread that executes takes its leader's id
      threads_[thread] = std::move(threads_[other]);
      threads_.erase(other);
    }
  }

  void on_call(pid_t thread) {
    Pending& pending = threads_[thread];
    const Completion completion = std::exchange(pending.completion, nullptr);
    __ptrace_syscall_info info{};
    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info) <= 0) return;
    Tracee tracee(thread);
    if (info.op == PTRACE_SYSCALL_INFO_SECCOMP) {
      tracee.number = static_cast<long>(info.seccomp.nr);
      std::ranges::copy(info.seccomp.args, tracee.arguments.begin());
      pending = {tracee.arguments, request_.observe(tracee)};
    } else if (info.op == PTRACE_SYSCALL_INFO_EXIT && completion) {
      tracee.arguments = pending.arguments;
      completion(tracee, info.exit.rval);
    }
  }

  const TraceRequest& request_;
  pid_t main_;  // 0 once it has ended
  std::map<pid_t, Pending> threads_;
  Clock::time_point deadline_ = Clock::time_point::max();
  int ending_ = 0;  // the signal that the tree has been sent
  TraceResult result_;
};

}  // namespace

TraceResult trace(const TraceRequest& request) {
  const Filter filter = make_filter(request);
  const sigset_t signals = signal_set({SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT});
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Pipe go = make_pipe();
  Pipe failure = make_pipe();
  const pid_t child = check(fork(), "start the command");
  if (child == 0) {
    go.write.reset();
    become_command(request, filter, go.read.get(), failure.write.get());
  }
  failure.write.reset();
  if (ptrace(PTRACE_SEIZE, child, 0, kTraceOptions) != 0) {
    const int error = errno;
    go.write.reset();
    waitpid(child, nullptr, 0);
    throw SandboxError(cat("learn needs ptrace, which is refused here: ", describe_errno(error),
                           "; use 'sandlock run --explain' instead"));
  }
  write_all(go.write.get(), "!");
  TraceResult result = Tracer(request, child).run(signals);
  result.exec_error = to_number<int>(read_all(failure.read.get()).value_or("")).value_or(0);
  if (result.exec_error < 0) fail("load the filter for learning", -result.exec_error);
  return result;
}

}  // namespace sandlock::learn
