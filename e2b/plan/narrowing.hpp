// What a request may take away from a sandbox's policy. Whatever would widen it throws PolicyError.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "e2b/plan/order.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::e2b {

[[noreturn]] void exceeds(std::string_view what, std::string_view value);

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
