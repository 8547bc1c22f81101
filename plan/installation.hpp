// What a program needs besides its own file: its venv, or its package.
#pragma once

#include <string>
#include <vector>

#include "plan/program.hpp"

namespace sandlock::plan {

// Files and folders on the host, to be read; they may hold links. Without `follow`, `path` is taken
// for a link that an earlier run may have planted, and leads to no more than a Python.
std::vector<std::string> installation_of(const std::string& path, const Environment& environment,
                                         bool follow);

}  // namespace sandlock::plan
