// The server's policy is a ceiling: templates may narrow it, and never widen it.
// Whatever would widen it throws PolicyError.
#pragma once

#include <string>

#include "policy/profile/profile.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::e2b {

// Whether a grant covers this real path of the host.
bool can_read(const Policy& policy, const std::string& path);
bool can_write(const Policy& policy, const std::string& path);

// Grants are opened anew for each sandbox, so one sandbox must not be able to swap a granted path
// for a link. This resolves them once, and drops or refuses those inside a writable grant.
Policy pin_paths(Policy ceiling);
// Last, since under --chroot a sandbox could create a host path's namesake inside, as a link.
void name_paths_inside(Policy& policy);

// Whether a sandbox with a view has one of its own there.
bool is_private_place(const std::string& path);
// Those that it can do without, and that the ceiling would refuse.
void drop_spare_grants(profile::Profile& profile, const Policy& ceiling, bool has_private_places);
// The profile's grants, under the restrictions of both.
Policy apply_template(const Policy& ceiling, Policy profile);

}  // namespace sandlock::e2b
