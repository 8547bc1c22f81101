// Denials, for people. The text is meant for stderr.
#pragma once

#include <span>
#include <string>

#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

// A few lines, the last of which holds the flags to paste. `profiles` label those in use.
std::string summarize_denials(const Outcome& outcome, const Policy& policy,
                              std::span<const std::string> profiles);
// One line; empty if there are none.
std::string name_refused_git_keys(std::span<const Denial> denials);
// The start of a line about the first denial. `denials` is not empty.
std::string hint_at_denials(std::span<const Denial> denials);

}  // namespace sandlock::cli
