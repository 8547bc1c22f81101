// Colour, where it is wanted.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sandlock::cli {

enum class Tone : std::uint8_t { Strong, Warning, Error };

// `text` in colour if `stream` is a terminal that shows it, and NO_COLOR is not set.
std::string paint(int stream, Tone tone, std::string_view text);

}  // namespace sandlock::cli
