// From a path and its marks to the paths that it stands for on this machine.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "policy/profile/document.hpp"

namespace sandlock::profile {

// Where programs are installed, by their names. A preset asks about the same few many times.
using KnownPrefixes = std::map<std::string, std::vector<std::string>>;

// `path` is expanded. Throws PolicyError.
std::vector<std::string> select_paths(const std::string& path, const PathMarks& marks, bool is_glob,
                                      KnownPrefixes& known);

// Whether granting this real path would open the whole of the user's home folder.
bool covers_home(const std::string& path);

}  // namespace sandlock::profile
