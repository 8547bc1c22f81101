// What goes into the private home.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "project/private_home.hpp"
#include "view/guards.hpp"

namespace sandlock::plan {

// Gives `draft.home` its folders. Null if they cannot be made, and the home is kept in memory.
std::shared_ptr<project::PrivateHome> plan_home(view::Draft& draft, view::Guards& guards);
// Puts a copy of git's global configuration there, in place of the files that are granted.
void plan_git_config(const Policy& policy, const project::PrivateHome& home, view::Draft& draft,
                     const view::Guards& guards);
// The XDG variables that lead to no writable place, so that tools fall back on the home.
std::vector<std::string> stray_variables(const view::Draft& draft);
// --home-file. `home` may be null.
void put_home_files(const Policy& policy, const project::PrivateHome* home);
void warn_of_guarded_home_files(const Policy& policy, view::Draft& draft);

}  // namespace sandlock::plan
