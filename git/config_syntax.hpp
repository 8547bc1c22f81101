// The syntax of git's configuration files, as git-config(1) gives it.
#pragma once

#include <compare>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::git {

struct Entry {
  std::string key;                   // section[.subsection].name; only a subsection has capitals
  std::optional<std::string> value;  // nothing for a bare name, which means true

  [[nodiscard]] std::string_view section() const;
  [[nodiscard]] std::optional<std::string_view> subsection() const;
  [[nodiscard]] std::string_view name() const;
  // Whether one of the space-separated globs matches the key.
  [[nodiscard]] bool is_among(std::string_view globs) const;

  auto operator<=>(const Entry&) const = default;
};

// Each key holds a copy of its section's name, so both are bounded.
inline constexpr size_t kMostEntries = 20'000;
inline constexpr size_t kLongestSection = 1024;

struct ParsedConfig {
  std::vector<Entry> entries;
  bool whole = true;  // false if a fault or a bound cut it short
};

ParsedConfig parse_config(std::string_view text);
std::string format_config(std::span<const Entry> entries);

}  // namespace sandlock::git
