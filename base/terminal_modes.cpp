#include "base/terminal_modes.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"

namespace sandlock {
namespace {

constexpr char kEscape = '\x1b';
constexpr std::string_view kCsi = "\x1b[";
constexpr size_t kLongestBody = 64;
constexpr size_t kDeepestKeyboard = 16;

// Cursor keys, reverse video, mouse, focus, paste, synchronised output and reports.
constexpr std::array kOffByDefault{1,    5,    9,    1000, 1001, 1002, 1003, 1004,
                                   1005, 1006, 1015, 1016, 2004, 2026, 2031, 2048};
// Wrapping and the cursor.
constexpr std::array kOnByDefault{7, 25};

int number(std::string_view text, int missing = 0) {
  return to_number<int>(text).value_or(missing);
}

}  // namespace

void TerminalModes::feed(std::string_view output) {
  while (!output.empty()) {
    if (state_ == State::Text) {
      output.remove_prefix(std::min(output.find(kEscape), output.size()));
      if (output.empty()) return;
    }
    step(output.front());
    output.remove_prefix(1);
  }
}

void TerminalModes::step(char byte) {
  ++length_;
  if (byte == kEscape) {
    state_ = State::Escape;
    length_ = 1;
    body_.clear();
  } else if (byte == '\x18' || byte == '\x1a' || (state_ == State::String && byte == '\a')) {
    state_ = State::Text;
  } else if (state_ == State::String || byte < ' ') {
    return;
  } else if (byte < (state_ == State::Escape ? '0' : '@')) {
    if (body_.size() < kLongestBody) body_ += byte;
  } else if (std::exchange(state_, State::Text) == State::Escape) {
    if (body_.empty()) finish_escape(byte);
  } else {
    finish_control(byte);
  }
}

void TerminalModes::finish_escape(char final) {
  if (final == '[') state_ = State::Control;
  if (std::string_view("]PX^_").find(final) != std::string_view::npos) state_ = State::String;
  if (final == '=' || final == '>') keypad_ = final == '=';
  if (final == 'c') *this = {};
}

void TerminalModes::finish_control(char final) {
  const char lead = body_.empty() || body_.front() < '<' ? '\0' : body_.front();
  const std::string_view rest = std::string_view(body_).substr(lead == '\0' ? 0 : 1);
  const auto whole = [&] { return cat(kCsi, body_, final); };
  if (lead == '\0' && final == 'm') {
    styled_ = rest.find_first_not_of('0') != std::string_view::npos;
  } else if (lead == '?' && (final == 'h' || final == 'l')) {
    for (const std::string_view mode : split(rest, ';')) {
      set_private_mode(number(mode), final == 'h');
    }
  } else if (lead != '\0' && final == 'u') {
    change_keyboard(lead, number(split(rest, ';').front(), lead == '<' ? 1 : 0));
  } else if (lead == '>' && final == 'm' && rest.starts_with('4')) {
    other_keys_ = number(rest.substr(std::min<size_t>(2, rest.size()))) > 0 ? whole() : "";
  } else if (lead == '\0' && final == 'r' && rest.find('$') == std::string_view::npos) {
    region_ = rest.empty() ? "" : whole();
  } else if (lead == '\0' && final == 'q' && rest.ends_with(' ')) {
    cursor_shape_ = number(trim(rest)) > 0 ? whole() : "";
  }
}

void TerminalModes::set_private_mode(int mode, bool on) {
  if (mode == 47 || mode == 1047 || mode == 1049) {
    alternate_ = on;
    if (!on) region_.clear();
  }
  const bool usual = std::ranges::count(kOnByDefault, mode) > 0;
  if (on == usual) {
    switched_.erase(mode);
  } else if (usual || std::ranges::count(kOffByDefault, mode) > 0) {
    switched_[mode] = on;
  }
}

void TerminalModes::change_keyboard(char kind, int value) {
  if (kind == '>' && keyboard_.size() < kDeepestKeyboard) keyboard_.push_back(value);
  if (kind == '=') keyboard_.back() = value;
  for (; kind == '<' && value > 0 && keyboard_.size() > 1; --value) keyboard_.pop_back();
}

std::string TerminalModes::replay() const {
  std::string out = cat(keypad_ ? "\x1b=" : "", cursor_shape_, other_keys_);
  for (const auto& [mode, on] : switched_) out += cat(kCsi, '?', mode, on ? 'h' : 'l');
  if (keyboard_.front() != 0) out += cat(kCsi, '=', keyboard_.front(), 'u');
  for (size_t at = 1; at < keyboard_.size(); ++at) out += cat(kCsi, '>', keyboard_[at], 'u');
  return out;
}

std::string TerminalModes::undo() const {
  std::string out = state_ == State::Text ? "" : "\x18";
  // Each screen has its own keyboard stack, so both are popped.
  std::string keyboard = keyboard_.size() > 1 ? cat(kCsi, '<', keyboard_.size() - 1, 'u') : "";
  if (keyboard_.front() != 0) keyboard += cat(kCsi, "=0u");
  // Resetting the region moves the cursor, so that is saved and restored around it.
  if (!region_.empty()) out += cat(kEscape, '7', kCsi, 'r', kEscape, '8');
  if (alternate_) out += cat(keyboard, kCsi, "?1049l");
  out += keyboard;
  for (const auto& [mode, on] : switched_) out += cat(kCsi, '?', mode, on ? 'l' : 'h');
  if (keypad_) out += "\x1b>";
  if (!cursor_shape_.empty()) out += cat(kCsi, "0 q");
  if (!other_keys_.empty()) out += cat(kCsi, ">4m");
  if (styled_) out += cat(kCsi, "0m");
  return out;
}

}  // namespace sandlock
