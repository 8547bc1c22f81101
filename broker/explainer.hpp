// For --explain: works out which path calls Landlock is about to refuse.
#pragma once

#include "broker/core/context.hpp"

namespace sandlock::broker {

// For the calls in confine/path_calls.hpp, which then go on to the kernel. It may throw CallError.
void explain_path_call(const Context& context, const Call& call);

}  // namespace sandlock::broker
