// Text files as editors save them.
#pragma once

#include <string>
#include <string_view>

namespace sandlock::profile {

// From UTF-8 or UTF-16, with or without a byte order mark and with any line ends, to UTF-8 with
// line feeds. Throws a PolicyError that starts with `label` and the line.
std::string decode_text(std::string_view bytes, std::string_view label);

// Throws PolicyError("label:line: message").
[[noreturn]] void refuse_at(std::string_view label, size_t line, std::string_view message);

}  // namespace sandlock::profile
