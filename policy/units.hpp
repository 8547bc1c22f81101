// Durations, sizes and signals as people write them. The parsers throw PolicyError.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandlock {

inline constexpr std::chrono::milliseconds kLongestDuration = std::chrono::hours(24 * 365 * 10);

// "30", "1.5", "500ms", "2m", "1h", "1d", rounded up to a millisecond. Zero is allowed.
std::chrono::milliseconds parse_duration(std::string_view text);
// The same, but zero is refused.
std::chrono::milliseconds parse_timeout(std::string_view text);
std::string format_duration(std::chrono::milliseconds duration);

// "4096", "512M", "512 mb", "1.5GiB". Every unit is a power of 1024.
std::uint64_t parse_size(std::string_view text);
std::string format_size(std::uint64_t bytes);

// What to add to a message about a memory limit so small that its unit was probably left out.
std::string missing_unit_hint(std::uint64_t bytes);

// "INT", "sigint" or "2".
int parse_signal(std::string_view text);

}  // namespace sandlock
