// Asking every supervisor of this user what it runs.
#pragma once

#include <vector>

#include "protocol/replies.hpp"

namespace sandlock::protocol {

// Sorted by name. Supervisors are asked together, and one that stays silent is listed as
// "unresponsive".
std::vector<Summary> survey_sandboxes();

}  // namespace sandlock::protocol
