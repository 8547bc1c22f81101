// The request to start a command; see sandlock-protocol(7).
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::protocol {

enum class Stream : std::uint8_t {
  Null,
  Descriptor,  // the frame's next descriptor
  Feed,        // stdin: the supervisor copies the frame's next descriptor, a file, into a pipe
  Capture,     // output: the supervisor collects it for the `exited` event
  Log,         // output: it goes to the sandbox's bounded log
};

struct WindowSize {
  static constexpr std::uint16_t kLargest = 2000;

  std::uint16_t rows = 24;
  std::uint16_t cols = 80;
};

struct SpawnRequest {
  static constexpr std::string_view kType = "spawn";
  static constexpr size_t kMostPipes = 16;

  std::vector<std::string> argv;
  std::vector<std::string> env;  // over the sandbox's environment
  std::optional<std::string> cwd;
  std::array<Stream, 3> streams{};
  std::optional<WindowSize> tty;  // a PTY of its own, in place of `streams`
  std::optional<std::chrono::milliseconds> timeout;
  std::optional<std::chrono::milliseconds> max_cpu_time;  // the policy's holds too
  std::uint64_t capture_limit = 64U << 20U;               // for each captured stream
  bool main = false;                                      // the sandbox ends with it
  bool foreground = false;    // it takes the caller's controlling terminal
  bool parked = false;        // it waits before exec for `start`
  bool bound = true;          // it is ended if the connection closes first
  bool grant_program = true;  // it may read its own file
  size_t pipes = 0;           // the frame's last descriptors, which become its 3 and up
};

}  // namespace sandlock::protocol
