// The files that secrets, credentials and --http-key come from.
#pragma once

#include <string>
#include <vector>

#include "sandlock/policy.hpp"

namespace sandlock {

// Closes the files, whatever grant they lie in, and returns them.
std::vector<std::string> deny_value_files(Policy& policy);

}  // namespace sandlock
