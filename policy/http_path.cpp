#include "policy/http_path.hpp"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock {
namespace {

constexpr int kMostDecodings = 4;

std::optional<char> escape_at(std::string_view text, size_t at) {
  if (text[at] != '%' || at + 2 >= text.size()) return std::nullopt;
  return to_number<std::uint8_t>(text.substr(at + 1, 2), 16);
}

bool is_control_or_backslash(unsigned char byte) {
  return byte < ' ' || byte == 0x7f || byte == '\\';
}

std::string normalise_escapes(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (const auto byte = escape_at(text, at)) {
      result += percent_encode({&*byte, 1});
      at += 2;
    } else if (text[at] == '%') {
      throw PolicyError("its path has a '%' that starts no escape");
    } else if (static_cast<unsigned char>(text[at]) > '~') {
      result += percent_encode(text.substr(at, 1));
    } else {
      result += text[at];
    }
  }
  return result;
}

// Takes what follows the first slash.
std::string resolve_segments(const std::vector<std::string_view>& segments) {
  std::string path;
  for (const std::string_view segment : segments) {
    if (segment == "..") {
      path.resize(path.empty() ? 0 : path.rfind('/'));
    } else if (!segment.empty() && segment != ".") {
      path += cat('/', segment);
    }
  }
  const std::string_view last = segments.back();
  return last.empty() || last == "." || last == ".." ? path + '/' : path;
}

std::string decode_fully(std::string text) {
  for (int round = 0; round < kMostDecodings; ++round) {
    std::string decoded = percent_decode(text);
    if (decoded == text) return text;
    text = std::move(decoded);
  }
  throw PolicyError("its path is escaped too many times over");
}

}  // namespace

std::string percent_encode(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string result;
  for (const unsigned char byte : text) {
    if (std::isalnum(byte) != 0 || byte == '-' || byte == '.' || byte == '_' || byte == '~') {
      result += static_cast<char>(byte);
    } else {
      result += {'%', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return result;
}

std::string percent_decode(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = escape_at(text, at);
    result += byte.value_or(text[at]);
    if (byte) at += 2;
  }
  return result;
}

HttpPath HttpPath::parse(std::string_view text) {
  if (!text.starts_with('/')) throw PolicyError("its path does not start with '/'");
  if (text.find_first_of("?# ") != std::string_view::npos) {
    throw PolicyError("its path holds '?', '#' or a space");
  }
  const std::string escaped = normalise_escapes(text.substr(1));
  const std::string exact = resolve_segments(split(escaped, '/'));
  const std::string decoded = decode_fully(exact.substr(1));
  if (std::ranges::any_of(text, is_control_or_backslash) ||
      std::ranges::any_of(decoded, is_control_or_backslash)) {
    throw PolicyError("its path holds a backslash or a control character");
  }
  std::vector<std::string_view> segments = split(decoded, '/');
  for (std::string_view& segment : segments) {
    segment = segment.substr(0, segment.find(';'));
    if (trim(segment) == "." || trim(segment) == "..") {
      throw PolicyError("its path hides a '.' or '..', which only some servers would follow");
    }
  }
  return {exact, resolve_segments(segments)};
}

}  // namespace sandlock
