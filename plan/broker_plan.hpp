// The part of a plan that the broker carries out in place of mounts. `scratch` is the sandbox's
// private folder on the host.
#pragma once

#include <string>

#include "project/project.hpp"
#include "view/brokered.hpp"
#include "view/guards.hpp"

namespace sandlock::plan {

// These two make a folder in it, and return its path.
std::string brokered_tmpdir(const std::string& scratch);
std::string make_empty_folder(const std::string& scratch);

// `project` may be null.
view::Brokered plan_guards_by_name(const Policy& policy, view::Draft& draft, view::Guards& guards,
                                   const project::Project* project);
// No guard holds in a redirected place, so one that is denied or hidden whole is not made.
void drop_closed_places(view::Draft& draft, const view::Guards& guards);
// Turns the draft's mounts into redirects, and moves its grants to match.
void redirect_places(view::Draft& draft, const std::string& scratch, view::Brokered& brokered);

}  // namespace sandlock::plan
