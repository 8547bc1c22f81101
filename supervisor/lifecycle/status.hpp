// From how a command ended to its reason and exit status.
#pragma once

#include <optional>
#include <string>

#include "base/tree.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::supervisor {

// `wait_status` is missing if the command's parent died first. `cause` is why we ended it.
Outcome describe_end(std::optional<int> wait_status, std::optional<ExitReason> cause);
std::string describe_survivors(const ProcessList& survivors);

}  // namespace sandlock::supervisor
