// `run --no-supervisor`: this process confines itself and becomes the command.
#pragma once

#include "cli/parser.hpp"
#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

// Returns only if the program could not be executed. `on_confined` runs just before the exec.
Outcome exec_unsupervised(const Policy& policy, Arguments argv,
                          const std::function<void()>& on_confined);

}  // namespace sandlock::cli
