// What a terminal shows. The emulator is trusted no more than the workload that feeds it.
#pragma once

#include <future>
#include <string>
#include <thread>

#include "base/fd.hpp"
#include "sandlock/command.hpp"

namespace sandlock::mcp {

struct Picture {
  std::uint64_t bytes_seen = 0;
  int row = 0;  // of the cursor, from 0
  int column = 0;
  bool has_application_keys = false;  // the arrows are to be sent in their other form
  std::string text;
};

class Screen {
 public:
  // The descriptors are a terminal's, and stay the caller's.
  Screen(int output, int input, TerminalSize size);
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // For one thread at a time. Throws if the emulator has failed.
  Picture look();

 private:
  Fd requests_;
  pid_t emulator_ = 0;
  std::promise<void> is_reaped_;
  std::jthread parent_;  // the emulator dies with the thread that started it
};

}  // namespace sandlock::mcp
