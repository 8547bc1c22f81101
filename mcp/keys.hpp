// What a terminal sends for a key.
#pragma once

#include <string>
#include <string_view>

namespace sandlock::mcp {

inline constexpr const char* kKeyNames =
    "Keys to press after the text: enter, tab, escape, backspace, delete, space, up, down, left, "
    "right, home, end, page-up, page-down, or ctrl-a to ctrl-z";

// Throws PolicyError.
std::string bytes_of_key(std::string_view name, bool has_application_keys);

}  // namespace sandlock::mcp
