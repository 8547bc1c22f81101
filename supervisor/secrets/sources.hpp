// The files and descriptors that values and --http-key come from.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace sandlock::supervisor {

// Those that a supervisor must be left.
std::vector<int> value_descriptors(const Policy& policy);
// Throws PolicyError if --fs-except has opened one that `deny_value_files` closed.
void require_closed(const std::vector<std::string>& files, const plan::Plan& plan);

}  // namespace sandlock::supervisor
