#pragma once

#include "sandlock/policy.hpp"

namespace sandlock {

/// The Landlock ABI that sandlock would use here; -1 if the kernel has none.
int landlock_abi_version();

/// Confines the calling process and all that it starts, for good, with what the kernel enforces
/// alone. Throws PolicyError for an option that needs a supervisor, and for `env`,
/// `clean_env` and `cwd`, which are the caller's to change.
void confine_current_process(const Policy& policy);

}  // namespace sandlock
