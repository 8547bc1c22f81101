// From how a command ended to its reason and exit status.
#pragma once

#include <optional>
#include <string>

#include "base/tree.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::supervisor {

inline constexpr int kStatusTimeout = 124;
inline constexpr int kStatusFailure = 125;
inline constexpr int kStatusNotFound = 127;

// `wait_status` is missing if the command's parent died first. `cause` is why we ended it.
Outcome describe_end(std::optional<int> wait_status, std::optional<ExitReason> cause);
// 127 or 126.
int exec_failure_status(int error);
std::string describe_survivors(const ProcessList& survivors);

}  // namespace sandlock::supervisor
