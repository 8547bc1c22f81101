// The user's own terminal, while it shows a sandbox's PTY.
#pragma once

#include <termios.h>

#include <optional>

#include "base/terminal_modes.hpp"
#include "protocol/spawn_request.hpp"

namespace sandlock::cli {

// Of the first of our streams that is a terminal with a size.
std::optional<protocol::WindowSize> local_window_size();

// Stdin is raw for as long as this lives. Whatever the output switched on is switched off again.
class LocalTerminal {
 public:
  LocalTerminal() { enter(); }
  LocalTerminal(const LocalTerminal&) = delete;
  LocalTerminal& operator=(const LocalTerminal&) = delete;
  ~LocalTerminal() { leave(); }

  void enter();
  void leave();
  // Notes output that has been written to stdout.
  void shown(std::string_view output) { modes_.feed(output); }
  [[nodiscard]] bool is_terminal() const { return saved_.has_value(); }

 private:
  std::optional<termios> saved_;
  TerminalModes modes_;
  bool entered_ = false;
};

}  // namespace sandlock::cli
