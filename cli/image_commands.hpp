#pragma once

#include "cli/parser.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

// Pulls the policy's image if it must, where someone can watch. Returns the command of the image
// that the sandbox will have; empty if it has none.
Arguments prepare_image(const Policy& policy, bool quiet);

}  // namespace sandlock::cli
