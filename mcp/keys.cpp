#include "mcp/keys.hpp"

#include <array>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock::mcp {
namespace {

using Key = std::pair<std::string_view, std::string_view>;

constexpr auto kPlainKeys = std::to_array<Key>({{"enter", "\r"},
                                                {"tab", "\t"},
                                                {"escape", "\x1b"},
                                                {"backspace", "\x7f"},
                                                {"delete", "\x1b[3~"},
                                                {"space", " "},
                                                {"page-up", "\x1b[5~"},
                                                {"page-down", "\x1b[6~"}});
constexpr auto kCursorKeys = std::to_array<Key>(
    {{"up", "A"}, {"down", "B"}, {"right", "C"}, {"left", "D"}, {"home", "H"}, {"end", "F"}});

}  // namespace

std::string bytes_of_key(std::string_view name, bool has_application_keys) {
  const std::string key = lower(name);
  for (const auto& [known, bytes] : kPlainKeys) {
    if (known == key) return std::string(bytes);
  }
  for (const auto& [known, letter] : kCursorKeys) {
    if (known == key) return cat(has_application_keys ? "\x1bO" : "\x1b[", letter);
  }
  constexpr std::string_view kControl = "ctrl-";
  if (key.starts_with(kControl) && key.size() == kControl.size() + 1 && key.back() >= 'a' &&
      key.back() <= 'z') {
    return cat(static_cast<char>(key.back() - 'a' + 1));
  }
  throw PolicyError(cat("there is no such key. ", kKeyNames));
}

}  // namespace sandlock::mcp
