// What a PTY's screen shows, for a client that attaches later.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/terminal_modes.hpp"
#include "protocol/spawn_request.hpp"
#include "supervisor/loop/worker.hpp"

namespace sandlock::supervisor {

// The screen is kept as a picture, which is output that would draw it, and the output since. That
// is only emulated when someone asks or it has grown long, so that relaying costs little more than
// a copy.
class Screen {
 public:
  using OnPicture = std::function<void(const std::string&)>;

  // `on_rendered` is called after each emulation.
  Screen(Loop& loop, protocol::WindowSize size, Callback on_rendered)
      : size_(size), on_rendered_(std::move(on_rendered)), renderer_(loop) {}

  void feed(std::string_view output);
  void resize(protocol::WindowSize size);
  // `on_picture` later gets output that makes any terminal show the screen as it is now, ready for
  // all that is fed from now on.
  void repaint(OnPicture on_picture);
  // Whether more should not be fed for now.
  [[nodiscard]] bool is_behind() const { return renderer_.unfinished() > 1; }

 private:
  void drop_scrolled_lines();

  protocol::WindowSize size_;
  TerminalModes modes_;
  std::string unrendered_;
  std::shared_ptr<std::string> picture_ = std::make_shared<std::string>();  // the worker's alone
  Callback on_rendered_;
  Worker renderer_;
};

}  // namespace sandlock::supervisor
