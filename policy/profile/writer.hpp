// Writing profiles.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sandlock::profile {

// One key and its values, each already in TOML's syntax.
struct Entry {
  std::string_view key;  // "section.name"
  std::vector<std::string> values;
  bool is_list = true;
};

// A TOML string. `text` is UTF-8.
std::string toml_string(std::string_view text);

// Adds to the lists of the profile `text`, and sets its single values, leaving its comments and
// layout alone. `text` is a valid profile, or empty.
std::string add_entries(std::string text, const std::vector<Entry>& entries);

}  // namespace sandlock::profile
