#pragma once

#include <string>
#include <vector>

#include "sandlock/policy.hpp"

namespace sandlock {

/// The policy of a saved profile or a built-in preset; see sandlock-profile(5). A command that
/// the profile names is not part of it. `extra` adds to its lists and overrides its single values.
/// Throws PolicyError.
Policy load_profile(const std::string& name, const Policy& extra = {});
Policy load_profile_file(const std::string& path, const Policy& extra = {});
/// The names that `load_profile` takes, sorted.
std::vector<std::string> list_profiles();

}  // namespace sandlock
