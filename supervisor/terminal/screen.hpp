// What a PTY's screen shows, for a client that attaches later.
#pragma once

#include <string>
#include <string_view>

#include "base/terminal_modes.hpp"
#include "protocol/spawn_request.hpp"

namespace sandlock::supervisor {

// The screen is kept as output that would draw it. That is only emulated when someone asks or it
// has grown long, so that relaying costs little more than a copy.
class Screen {
 public:
  explicit Screen(protocol::WindowSize size) : size_(size) {}

  void feed(std::string_view output);
  void resize(protocol::WindowSize size);
  // Output that makes any terminal show this screen, ready for the output that follows.
  const std::string& repaint();

 private:
  void drop_scrolled_lines();

  protocol::WindowSize size_;
  TerminalModes modes_;
  std::string history_;
  size_t painted_ = 0;  // how much of the history is the last repaint
};

}  // namespace sandlock::supervisor
