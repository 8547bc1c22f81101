// "~" and "${VAR}" in a profile's paths.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sandlock::profile {

struct Expansion {
  std::string text;
  std::string unset;  // the first variable that had no value and no default, if any
};

// With `for_glob`, what is put in matches only itself. Throws PolicyError on bad syntax.
// If `visible` is given, the environment's other variables count as unset.
Expansion expand(std::string_view text, bool for_glob = false,
                 const std::vector<std::string>* visible = nullptr);
// Valid UTF-8 that expands to exactly `bytes`.
std::string unexpandable(std::string_view bytes);

}  // namespace sandlock::profile
