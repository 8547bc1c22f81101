// Follows the modes that a program's output switches on in a terminal emulator.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock {

class TerminalModes {
 public:
  void feed(std::string_view output);

  // How many of the last bytes belong to an escape sequence that is not finished.
  [[nodiscard]] size_t unfinished() const { return state_ == State::Text ? 0 : length_; }
  [[nodiscard]] bool alternate_screen() const { return alternate_; }
  // Sets the scrolling region, if there is one. It moves the cursor.
  [[nodiscard]] const std::string& region() const { return region_; }
  // Output that switches the input and cursor modes on in a fresh terminal.
  [[nodiscard]] std::string replay() const;
  // Output that takes a terminal back to its defaults. Empty if it never left them.
  [[nodiscard]] std::string undo() const;

 private:
  enum class State : std::uint8_t { Text, Escape, Control, String };

  void step(char byte);
  void finish_escape(char final);
  void finish_control(char final);
  void set_private_mode(int mode, bool on);
  void change_keyboard(char kind, int value);

  State state_ = State::Text;
  size_t length_ = 0;
  std::string body_;

  std::map<int, bool> switched_;  // private modes that differ from their defaults
  bool alternate_ = false;
  bool keypad_ = false;
  bool styled_ = false;
  std::string region_;
  std::string cursor_shape_;
  std::string other_keys_;
  std::vector<int> keyboard_{0};  // the Kitty keyboard protocol's stack of flags
};

}  // namespace sandlock
