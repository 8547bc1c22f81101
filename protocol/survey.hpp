// Asking every supervisor of this user what it runs.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace sandlock::protocol {

// An array of `status` summaries, sorted by name. Supervisors are asked together, and one that
// stays silent is listed as "unresponsive".
nlohmann::json survey_sandboxes();

}  // namespace sandlock::protocol
