// Finding files that have a second name.
#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sandlock {

// How many entries of a folder are looked at, the shallowest first.
inline constexpr size_t kMostSearchedForLinks = 1000;

// The regular files at or below `path` that have one. No link is followed.
std::vector<std::pair<std::string, FileId>> find_hard_links(const std::string& path);

}  // namespace sandlock
