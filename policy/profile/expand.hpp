// "~" and "${VAR}" in a profile's paths.
#pragma once

#include <string>
#include <string_view>

namespace sandlock::profile {

struct Expansion {
  std::string text;
  std::string unset;  // the first variable that had no value and no default, if any
};

// With `for_glob`, what is put in matches only itself. Throws PolicyError on bad syntax.
Expansion expand(std::string_view text, bool for_glob = false);
// Valid UTF-8 that expands to exactly `bytes`.
std::string unexpandable(std::string_view bytes);

}  // namespace sandlock::profile
