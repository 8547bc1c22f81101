#include "protocol/stall_watch.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/process.hpp"
#include "base/text.hpp"

namespace sandlock::protocol {

SupervisorStopped::SupervisorStopped(pid_t pid)
    : SandboxError(cat("the sandbox's supervisor is stopped, so it can end nothing; continue it ",
                       "with `fg` or `kill -CONT ", pid, "`, or use `sandlock kill`")) {}

bool is_stopped(pid_t supervisor) {
  const auto process = read_process(supervisor);
  return process && (process->stopped() || process->state == 't');  // by a debugger
}

void wake_supervisor(pid_t supervisor) {
  const auto process = read_process(supervisor);
  if (process && process->stopped()) signal_process(*process, SIGCONT);
}

void StallWatch::expect_answer(std::chrono::milliseconds delay) {
  const auto due = std::chrono::steady_clock::now() + delay;
  if (due_ && *due_ <= due) return;
  // With no descriptor to spare, the request still goes ahead.
  if (!timer_) timer_.reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  // In a host that closed its streams, it would be taken for one.
  if (timer_ && timer_.get() <= STDERR_FILENO) {
    timer_.reset(fcntl(timer_.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }
  const itimerspec each_second{
      .it_interval = {1, 0},
      .it_value = {delay.count() / 1000 + 1, delay.count() % 1000 * 1'000'000}};
  if (timerfd_settime(fd(), 0, &each_second, nullptr) == 0) due_ = due;
}

void StallWatch::cancel() {
  const itimerspec never{};
  if (std::exchange(due_, std::nullopt)) timerfd_settime(fd(), 0, &never, nullptr);
  was_stopped_ = false;
}

void StallWatch::check() {
  std::uint64_t ticks = 0;
  if (!due_ || read(fd(), &ticks, sizeof ticks) != sizeof ticks) return;
  // Twice, since a job that is being continued has some members still stopped.
  const bool stopped = is_stopped(supervisor_);
  if (std::exchange(was_stopped_, stopped) && stopped) throw SupervisorStopped(supervisor_);
}

}  // namespace sandlock::protocol
