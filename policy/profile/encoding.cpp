#include "policy/profile/encoding.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock::profile {
namespace {

constexpr std::string_view kMark = "\xef\xbb\xbf";

void append_utf8(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  unsigned rest = 1U + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  out += static_cast<char>(0xff80U >> rest | code >> (6 * rest));
  while (rest-- > 0) out += static_cast<char>(0x80U | (code >> (6 * rest) & 0x3fU));
}

// iconv would load a module, which a static program cannot do. A lone surrogate or byte comes out
// as broken UTF-8.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first * 256U + second : second * 256U + first;
  };
  std::string out;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00U) == 0xd800 && at + 3 < bytes.size() && (unit(at + 2) & 0xfc00U) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(out, code);
  }
  if (bytes.size() % 2 != 0) out += '\xff';
  return out;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.size() < 2) return std::string(bytes);
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return from_utf16(bytes, true);
  if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return from_utf16(bytes, false);
  return std::string(bytes);
}

}  // namespace

void refuse_at(std::string_view label, size_t line, std::string_view message) {
  throw PolicyError(cat(label, ':', line, ": ", message));
}

std::string decode_text(std::string_view bytes, std::string_view label) {
  const std::string whole = to_utf8(bytes);
  std::string_view rest = whole;
  while (rest.starts_with(kMark)) rest.remove_prefix(kMark.size());
  if (rest.ends_with('\x1a')) rest.remove_suffix(1);  // the end-of-file mark of DOS tools
  std::string text;
  char previous = 0;
  for (const char letter : rest) {
    if (letter != '\n' || previous != '\r') text += letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (!is_utf8(line) || line.find('\0') != std::string_view::npos) {
      refuse_at(label, number, "this is not UTF-8 or UTF-16 text; save the file as UTF-8");
    }
  }
  return text;
}

}  // namespace sandlock::profile
