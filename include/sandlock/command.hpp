#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sandlock/outcome.hpp"

namespace sandlock {

/// Where one of a command's standard streams leads.
struct Stdio {
  enum class Mode : std::uint8_t {
    Inherit,     ///< the caller's own stream
    Piped,       ///< a pipe whose other end the Process holds
    Null,        ///< /dev/null
    Capture,     ///< output only: collected for the Result
    Descriptor,  ///< `fd`, which stays the caller's
  };

  Mode mode = Mode::Null;
  int fd = -1;

  static constexpr Stdio inherit() { return {Mode::Inherit}; }
  static constexpr Stdio piped() { return {Mode::Piped}; }
  static constexpr Stdio null() { return {Mode::Null}; }
  static constexpr Stdio capture() { return {Mode::Capture}; }
  static constexpr Stdio descriptor(int number) { return {Mode::Descriptor, number}; }
};

struct TerminalSize {
  int rows = 24;
  int cols = 80;
};

inline constexpr std::uint64_t kDefaultCaptureLimit = 64U << 20U;

/// A program to run. By default it reads nothing, and its output is captured. With all three
/// streams inherited it takes the foreground of the caller's terminal until it ends.
struct Command {
  std::vector<std::string> argv;
  std::vector<std::string> env{};    ///< "K=V", laid over the sandbox's environment
  std::optional<std::string> cwd{};  ///< relative to the sandbox's folder
  /// Ends the whole tree, also what is left after the command itself has exited.
  std::optional<std::chrono::milliseconds> timeout{};
  std::optional<std::string> input{};  ///< all of stdin, in place of `in`
  Stdio in = Stdio::null();
  Stdio out = Stdio::capture();
  Stdio err = Stdio::capture();
  std::optional<TerminalSize> terminal{};  ///< a PTY of its own, in place of the three streams
  std::uint64_t capture_limit = kDefaultCaptureLimit;  ///< bytes kept of each output stream
  bool parked = false;                                 ///< wait before exec for Process::start
  bool grant_program = true;                           ///< let it read its own executable file
  /// For its whole tree. The policy's `max_cpu_time` holds too.
  std::optional<std::chrono::milliseconds> max_cpu_time{};
};

/// How a command ended, and what was captured.
struct Result : Outcome {
  std::string out;
  std::string err;
  bool out_truncated = false;  ///< output beyond the capture limit was dropped
  bool err_truncated = false;
  std::vector<Outcome> stages;  ///< of a pipeline: one for each stage

  [[nodiscard]] bool success() const {
    return reason == ExitReason::Exited && exit_code == 0 && error.empty();
  }
};

}  // namespace sandlock
