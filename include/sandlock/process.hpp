#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "sandlock/command.hpp"
#include "sandlock/error.hpp"

namespace sandlock {

namespace client {
class Job;
}

/// A stop token was triggered. What the call had started or was waiting for is gone.
class Cancelled : public Error {
 public:
  Cancelled() : Error("the call was cancelled") {}
};

/// An owned file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    const Descriptor old(std::exchange(fd_, other.release()));
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

/// A terminal is `In` and `Out`.
enum class StreamId : std::uint8_t { In, Out, Err };

enum class SignalTarget : std::uint8_t {
  Group,       ///< the command's process group
  Foreground,  ///< the foreground group of its terminal
  All,         ///< its whole tree
};

/// Who holds a terminal.
struct Foreground {
  pid_t pgid = 0;
  std::optional<bool> input_waiting;  ///< whether it is blocked on input, if that is known
};

/// A command or a pipeline. Any thread may call any member. Destroying the handle of one that
/// still runs kills its tree, and waits for that.
class Process {
 public:
  using Duration = std::optional<std::chrono::milliseconds>;

  explicit Process(std::unique_ptr<client::Job> job);
  Process(Process&&) noexcept;
  Process& operator=(Process&&) noexcept;
  ~Process();

  /// 0 if the program could not be executed, or has not been yet.
  [[nodiscard]] pid_t pid() const;
  /// The same as the sandbox sees it, which differs under `isolate`.
  [[nodiscard]] pid_t inner_pid() const;
  [[nodiscard]] bool running() const;
  /// Lets a parked command execute.
  void start();

  /// Waits for the end. Meanwhile it closes a piped stdin and keeps piped or terminal output for
  /// `read`, up to the capture limit. When `timeout` passes it ends the tree, as a Timeout.
  const Result& wait(Duration timeout = {}, const std::stop_token& stop = {});
  /// SIGTERM, then SIGKILL after `grace` (the policy's if unset). Returns once the tree is empty,
  /// including what a command that has exited left behind.
  const Result& terminate(Duration grace = {});
  const Result& kill() { return terminate(std::chrono::milliseconds(0)); }

  /// These three do nothing once the command has ended.
  void signal(int number, SignalTarget target = SignalTarget::Group);
  void pause();
  void resume();

  /// Some piped or terminal output: empty at its end, and nothing if `timeout` passes first.
  std::optional<std::string> read(Duration timeout = {}, StreamId stream = StreamId::Out);
  /// Writes to a piped stdin or the terminal, and never raises SIGPIPE. Returns the number of
  /// bytes written, which is short only if `timeout` passed. Throws if nobody can read them.
  /// While it is held up it keeps output for `read`, as `wait` does.
  size_t write(std::string_view data, Duration timeout = {});
  /// Hands over our end of a pipe or of the terminal, non-blocking; empty if there is none. The
  /// Process no longer touches that stream. Dropping a piped `In` ends the input.
  Descriptor take(StreamId stream);

  void resize(TerminalSize size);
  Foreground foreground();

  /// For a command of a lasting sandbox: cancels its timeout, and lets it outlive this handle.
  void keep();
  /// Lets the supervisor drain an output pipe, so that what is left running gets no SIGPIPE.
  void discard(Descriptor pipe);

  // For event loops. None of these blocks, and the descriptors stay ours.

  /// Readable when `poll` has work to do, and for as long as it would give a result.
  [[nodiscard]] int fd() const;
  /// Ready (readable, or writable for `In`) when `read` or `write` would not wait.
  [[nodiscard]] int fd(StreamId stream) const;
  /// One step of `wait`. Null until the command has ended and any `request_end` is complete.
  const Result* poll();
  /// Begins `terminate`. With `timed_out`, a command that this ends is reported as a Timeout.
  void request_end(Duration grace = {}, bool timed_out = false);

 private:
  std::unique_ptr<client::Job> job_;
};

}  // namespace sandlock
