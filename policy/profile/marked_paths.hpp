// From a path and its marks to the paths that it stands for on this machine.
#pragma once

#include <string>
#include <vector>

#include "policy/profile/document.hpp"

namespace sandlock::profile {

// `path` is expanded. Throws PolicyError.
std::vector<std::string> select_paths(const std::string& path, const PathMarks& marks,
                                      bool is_glob);

// Whether granting this real path would open the whole of the user's home folder.
bool covers_home(const std::string& path);

}  // namespace sandlock::profile
