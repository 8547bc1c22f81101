#include "cli/pipe_client.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/error.hpp"
#include "base/signals.hpp"
#include "protocol/stall_watch.hpp"

namespace sandlock::cli {
namespace {

constexpr int kPipeSize = 1 << 20;

// Moves up to `most` bytes, waiting for both sides. 0 at the end of the input, -1 on failure.
ssize_t move_bytes(int from, int to, size_t most, bool to_pipe) {
  if (to_pipe) {
    const ssize_t moved = splice(from, nullptr, to, nullptr, most, 0);
    if (moved >= 0 || errno != EAGAIN) return moved;
  }
  std::array<char, 65536> buffer;
  const ssize_t size =
      retry([&] { return read(from, buffer.data(), std::min(most, buffer.size())); });
  return size <= 0 || write_all(to, {buffer.data(), static_cast<size_t>(size)}) ? size : -1;
}

// Copies a command's output to one of our streams, on a thread, since either write may block.
class Pump {
 public:
  Pump(Fd pipe, int stream, int stop)
      : pipe_(std::move(pipe)), thread_([this, stream, stop] { run(stream, stop); }) {}

  // After `stop` has become readable. The pipe is empty if nobody is left to write to it.
  Fd finish() {
    thread_.join();
    return std::move(pipe_);
  }
  // After finish: why output was lost, or 0.
  [[nodiscard]] int error() const { return error_; }

 private:
  // If our reader has gone, the command gets SIGPIPE, as it would have directly.
  void stop_after(ssize_t moved) {
    if (moved < 0 && errno != EPIPE) error_ = errno;
    pipe_.reset();
  }

  void run(int stream, int stop) {
    struct stat info{};
    const bool to_pipe = fstat(stream, &info) == 0 && S_ISFIFO(info.st_mode);
    std::array<pollfd, 2> fds{{{pipe_.get(), POLLIN, 0}, {stop, POLLIN, 0}}};
    for (size_t total = 0; poll(fds.data(), fds.size(), -1) < 0 || fds[1].revents == 0;) {
      if (fds[0].revents == 0) continue;
      const ssize_t moved = move_bytes(pipe_.get(), stream, kPipeSize, to_pipe);
      if (moved <= 0) return stop_after(moved);
      // Large pipes count against a quota, so only a busy stream gets them.
      const bool was_quiet = total < kPipeSize;
      total += moved;
      if (was_quiet && total >= kPipeSize) {
        fcntl(pipe_.get(), F_SETPIPE_SZ, kPipeSize);
        if (to_pipe) fcntl(stream, F_SETPIPE_SZ, kPipeSize);
      }
    }
    int left = 0;
    ioctl(pipe_.get(), FIONREAD, &left);
    while (left > 0) {
      const ssize_t moved = move_bytes(pipe_.get(), stream, left, to_pipe);
      if (moved <= 0) return stop_after(moved);
      left -= static_cast<int>(moved);
    }
  }

  Fd pipe_;
  int error_ = 0;
  std::jthread thread_;
};

Fd make_stdin() {
  if (isatty(STDIN_FILENO) == 0) return duplicate(STDIN_FILENO);
  Pipe pipe = make_pipe();
  std::thread([to = std::move(pipe.write)] {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    while (poll(&input, 1, -1) > 0 && move_bytes(STDIN_FILENO, to.get(), kPipeSize, false) > 0)
      continue;
  }).detach();
  return std::move(pipe.read);
}

Outcome follow(protocol::Connection& connection, pid_t supervisor, int signals,
               std::optional<std::chrono::milliseconds> timeout) {
  const IgnoredSignals ignored;
  protocol::StallWatch stall(supervisor);
  if (timeout) stall.expect_answer(*timeout);
  for (bool started = false;;) {
    while (const auto message = connection.try_receive()) {
      if (!std::exchange(started, true)) message->throw_if_error();
      if (const auto* exited = message->get<protocol::reply::Exited>()) return exited->outcome;
    }
    stall.check();
    std::array<pollfd, 3> fds{
        {{connection.fd(), POLLIN, 0}, {signals, POLLIN, 0}, {stall.fd(), POLLIN, 0}}};
    poll(fds.data(), fds.size(), -1);
    while (const auto info = next_signal(signals)) {
      const auto signal = static_cast<int>(info->ssi_signo);
      if (signal == SIGPIPE || ignored.covers(*info)) continue;
      // A supervisor that has not answered may be a stopped job, which must not hold us.
      if (!started && (signal == SIGINT || signal == SIGTERM) && protocol::is_stopped(supervisor)) {
        connection.send(protocol::request::Terminate{std::chrono::milliseconds(0)});
        die_of(signal);
      }
      connection.send_if_ready(protocol::request::Signal{signal});
    }
  }
}

}  // namespace

Outcome run_through_pipes(protocol::Connection& connection, pid_t supervisor,
                          protocol::SpawnRequest request) {
  const Fd signals =
      make_signalfd({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGPIPE});
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  Pipe stop = make_pipe();
  request.streams.fill(protocol::Stream::Descriptor);
  connection.send(request, std::array{make_stdin().get(), out.write.get(), err.write.get()});
  out.write.reset();
  err.write.reset();

  Pump out_pump(std::move(out.read), STDOUT_FILENO, stop.read.get());
  Pump err_pump(std::move(err.read), STDERR_FILENO, stop.read.get());
  Fd running = std::move(stop.write);  // closed before the pumps are joined, also on an error
  Outcome outcome = follow(connection, supervisor, signals.get(), request.timeout);
  running.reset();

  // Nothing is left to forward to, and the last output may be slow to go.
  const sigset_t enders = signal_set({SIGINT, SIGTERM, SIGHUP, SIGQUIT});
  pthread_sigmask(SIG_UNBLOCK, &enders, nullptr);
  for (Pump* pump : {&out_pump, &err_pump}) {
    if (const Fd pipe = pump->finish()) {
      connection.send_if_ready(protocol::request::Discard{}, std::array{pipe.get()});
    }
    if (pump->error() != 0) {
      outcome.error = "cannot write the command's output: " + describe_errno(pump->error());
      outcome.status = kStatusFailure;
    }
  }
  return outcome;
}

}  // namespace sandlock::cli
