// What a path in a request means.
#pragma once

#include <string>
#include <string_view>

namespace sandlock::e2b {

// A sandbox's places, as it sees them.
struct Places {
  std::string home;
  std::string start;  // where commands start

  // Absolute and normal. Empty means `start`; "~", "~user" and relative paths begin at the home.
  // Only the text is looked at. Throws a Failure.
  [[nodiscard]] std::string resolve(std::string_view path) const;
};

}  // namespace sandlock::e2b
