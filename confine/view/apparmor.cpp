#include "confine/view/apparmor.hpp"

#include <algorithm>
#include <cctype>

#include "apparmor_template.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::confine {
namespace {

constexpr const char* kLabel = "/proc/self/attr/apparmor/current";

bool is_plain(unsigned char letter) {
  return letter < 0x80 && (std::isalnum(letter) != 0 || letter == '-' || letter == '_');
}

// As AppArmor names its files: usr.bin.sandlock.
std::string dotted(std::string path) {
  std::ranges::replace_if(path, [](char letter) { return !is_plain(letter); }, '.');
  return path.erase(0, path.find_first_not_of('.'));
}

// A pattern that matches this path alone, whatever its bytes.
std::string literal_pattern(std::string_view path) {
  std::string pattern;
  for (const char letter : path) {
    const bool safe = is_plain(letter) || letter == '/' || letter == '.';
    pattern += safe ? cat(letter) : octal_escape(letter);
  }
  return pattern;
}

void fill_in(std::string& text, std::string_view mark, std::string_view value) {
  text.replace(text.find(mark), mark.size(), value);
}

}  // namespace

std::string apparmor_profile() {
  const std::string program = own_program();
  std::string profile(kApparmorTemplate);
  // Two profiles with one name would replace each other.
  fill_in(profile, "%SUFFIX%", program == "/usr/bin/sandlock" ? "" : '.' + dotted(program));
  fill_in(profile, "%PROGRAM%", literal_pattern(program));
  return profile;
}

std::string apparmor_cure() {
  const std::string program = own_program();
  return cat(shell_quote(program), " check --apparmor-profile | sudo tee /etc/apparmor.d/",
             dotted(program), " | sudo apparmor_parser -r");
}

bool leave_apparmor_profile() {
  const std::string label = read_file(kLabel).value_or("");
  if (!label.starts_with("sandlock") || !trim(label).ends_with("(unconfined)")) return true;
  const Fd control = open_path(kLabel, O_WRONLY);
  return control && write_all(control.get(), "changeprofile unconfined");
}

}  // namespace sandlock::confine
