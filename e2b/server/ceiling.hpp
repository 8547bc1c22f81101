// The server's policy is a ceiling: templates and requests may narrow it, and never widen it.
// Whatever would widen it throws PolicyError.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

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

// The profile's grants, under the restrictions of both.
Policy apply_template(const Policy& ceiling, Policy profile);

// E2B's network options.
struct Egress {
  bool internet = true;
  std::vector<std::string> allow;
  std::vector<std::string> deny;
};
void narrow_network(Policy& policy, const Egress& egress);
void narrow_memory(Policy& policy, std::uint64_t bytes);
// The cores that it may run on.
std::vector<std::uint64_t> usable_cores(const Policy& policy);
void narrow_cores(Policy& policy, size_t count);

[[nodiscard]] bool has_network(const Policy& policy);
// Closes the server's own port, without opening anything else.
void close_port(Policy& policy, std::uint16_t port);

}  // namespace sandlock::e2b
