// --fs-except. It goes by name and follows no link that a sandbox could have planted, or a link
// called like a template would lift the guard from a secret.
#pragma once

#include <string>
#include <vector>

#include "view/draft.hpp"

namespace sandlock::view {

// Works on host paths.
class Exceptions {
 public:
  Exceptions(const Policy& policy, const Draft& draft);

  [[nodiscard]] const std::vector<std::string>& patterns() const { return patterns_; }
  [[nodiscard]] bool covers(const std::string& host) const;
  // The same for a path that a guard's pattern led to, perhaps by a link that is excepted.
  [[nodiscard]] bool lifts(const Place& place, const PathMap& map) const;
  // The paths that match and exist.
  [[nodiscard]] std::vector<std::string> matches(const PathMap& host, bool walks) const;

 private:
  std::vector<std::string> patterns_;
};

}  // namespace sandlock::view
