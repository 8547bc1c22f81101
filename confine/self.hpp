// Confining the calling process with what the kernel can do alone.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sandlock/policy.hpp"

namespace sandlock::confine {

inline constexpr std::string_view kUnsupervisedLosses =
    "the modes, owners, times and attributes of outside files can be changed, there is no private "
    "TMPDIR, your terminal can be read even if it is no stream, and nothing ends what the command "
    "leaves running";

// Confines every thread, for good. `program` is an executable to grant along with the defaults.
// Throws PolicyError, with nothing changed, for an option that needs a supervisor. The policy's
// environment and folder are the caller's to apply.
void confine_self(const Policy& policy, const std::optional<std::string>& program = {});

}  // namespace sandlock::confine
