// ${SANDLOCK_CACHE}: one cache for each project, so that one's build cannot poison another's.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sandlock::profile {

// For the current folder. It may not exist yet.
std::optional<std::string> project_cache();

struct ProjectCache {
  std::string path;
  std::string project;
};
// Those that exist.
std::vector<ProjectCache> project_caches();

}  // namespace sandlock::profile
