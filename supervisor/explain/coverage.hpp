// Landlock's verdict on a path, worked out from the grants.
#pragma once

#include <string>
#include <vector>

#include "confine/grants.hpp"
#include "supervisor/explain/path_use.hpp"

namespace sandlock::explain {

class Coverage {
 public:
  // Links in the grants' paths are followed here, in our own view.
  explicit Coverage(std::vector<confine::Grant> grants);

  // `holder` is as in PathUse.
  [[nodiscard]] bool permits(const std::string& holder, Operation operation) const;
  // Whether the innermost grant around the path is one for reading.
  [[nodiscard]] bool nearest_is_read_only(const std::string& path) const;

 private:
  std::vector<confine::Grant> grants_;
};

}  // namespace sandlock::explain
