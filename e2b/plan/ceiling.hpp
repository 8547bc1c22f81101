// The server's policy is a ceiling: templates and requests may narrow it, and never widen it.
// Whatever would widen it throws PolicyError.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "e2b/plan/order.hpp"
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

void narrow_network(Policy& policy, const Egress& egress);
void narrow_memory(Policy& policy, std::uint64_t bytes);
// The cores that it may run on.
std::vector<std::uint64_t> usable_cores(const Policy& policy);
void narrow_cores(Policy& policy, size_t count);

[[nodiscard]] bool has_network(const Policy& policy);
// With the `net_allow` of `rules` in place of its own.
[[nodiscard]] bool has_network(const Policy& policy, const Policy& rules);
// One more --net-deny, which opens nothing else, as a list of denials alone would.
void add_denial(Policy& policy, std::string rule);

}  // namespace sandlock::e2b
