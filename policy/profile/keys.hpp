// The sections and keys of a profile, and what to say about those that are not.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/options.hpp"

namespace sandlock::profile {

inline std::string_view section_of(std::string_view key) {
  return key.substr(0, key.find('.'));
}
inline std::string_view name_of(std::string_view key) {
  return key.substr(key.find('.') + 1);
}

// Keys are "section.name".
const Option* option_for(std::string_view key);
// Whether multikernel/sandlock has the key for a feature that we lack.
bool is_unsupported(std::string_view key);
bool is_section(std::string_view name);
// The message for a key that does not exist, with the nearest that does. `section` may be empty.
std::string unknown_key(std::string_view section, std::string_view name, bool is_table);

}  // namespace sandlock::profile
