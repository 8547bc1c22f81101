// Building, splitting and safely showing text.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock {

inline void append(std::string& out, std::string_view part) {
  out += part;
}
inline void append(std::string& out, char part) {
  out += part;
}
template <std::integral Number>
void append(std::string& out, Number part) {
  out += std::to_string(part);
}

// Joins strings, characters and integers.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

// The whole of `text` as a number, or nothing.
template <std::integral Number>
std::optional<Number> to_number(std::string_view text, int base = 10) {
  Number value{};
  const char* first = text.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
  const auto [end, error] = std::from_chars(first, first + text.size(), value, base);
  if (error != std::errc{} || end != first + text.size()) return std::nullopt;
  return value;
}

// Keeps empty pieces. The pieces point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);
// The pieces between runs of white space.
std::vector<std::string_view> words(std::string_view text);
std::string join(std::span<const std::string> parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
// Two small digits for each byte.
std::string to_hex(std::string_view bytes);
// Letters and digits that nobody can guess. Throws.
std::string random_letters(size_t count);
// RFC 3339, to the second.
std::string utc_text(std::time_t seconds);

bool is_utf8(std::string_view text);
void append_utf8(std::string& out, std::uint32_t code);
// Makes untrusted text harmless on a terminal: controls, direction overrides and broken UTF-8
// become \xNN.
std::string escape(std::string_view text);
// \ooo, as git, the kernel and AppArmor write an awkward byte of a path.
std::string octal_escape(unsigned char byte);
// Escaped, in single quotes, for messages.
std::string quote(std::string_view text);
// One word that a shell reads back as `text`, with no raw control character in it.
std::string shell_quote(std::string_view text);
// "; did you mean 'x'?" if one of `known` is a likely spelling of `word`, else "".
std::string suggestion(std::string_view word, std::span<const std::string> known);

}  // namespace sandlock
