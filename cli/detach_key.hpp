// Spotting the detach key in what the user types.
#pragma once

#include <string>
#include <string_view>

namespace sandlock::cli {

// The key is one control character. Programs can ask a terminal to send it as an escape sequence
// instead (Kitty's encoding, xterm's modifyOtherKeys), and those count too.
class DetachKey {
 public:
  // "ctrl-]", "C-a" or "^x"; "none" for no key. Throws PolicyError.
  explicit DetachKey(std::string_view name);

  // Appends to `pass` what comes before the key. True if the key was pressed.
  bool scan(std::string_view typed, std::string& pass);
  // Whether the start of a sequence is held back. Call `flush` if no more comes soon.
  [[nodiscard]] bool holding() const { return !held_.empty(); }
  void flush(std::string& pass);

 private:
  [[nodiscard]] bool is_encoded_key(std::string_view parameters, char final) const;

  char key_ = 0;  // as it is printed on the keyboard, in lower case; 0 for none
  std::string held_;
};

}  // namespace sandlock::cli
