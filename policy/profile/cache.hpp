// What is kept for each project, so that one's build cannot poison another's: ${SANDLOCK_CACHE},
// and the private home.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::profile {

enum class Store : std::uint8_t { Caches, Homes };

// Nothing if there is no home to hold it.
std::optional<std::string> store_root(Store store);
// A relative path that stands for this absolute one alone.
std::string store_key(std::string_view path);

// For the current folder. It may not exist yet.
std::optional<std::string> project_cache();

struct ProjectFolder {
  std::string path;
  std::string project;
};
// Those that exist.
std::vector<ProjectFolder> project_folders(Store store);

}  // namespace sandlock::profile
