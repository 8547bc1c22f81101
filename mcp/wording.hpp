// What the model is told about its sandbox.
#pragma once

#include <span>
#include <string>

#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::mcp {

std::string describe_sandbox(const Policy& policy);
// A few words, as in "exit code 2".
std::string describe_end(const Outcome& outcome);
// Whole lines; empty if there are none.
std::string describe_denials(std::span<const Denial> denials);

}  // namespace sandlock::mcp
