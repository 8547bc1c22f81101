// Capabilities and resource limits.
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include <optional>
#include <utility>
#include <vector>

#include "sandlock/policy.hpp"

namespace sandlock::confine {

// Takes every capability from this thread, for good, and sets no_new_privs.
void drop_privileges();
bool has_capabilities();

// The limits that the kernel keeps for each process.
struct ProcessLimits {
  std::vector<std::pair<int, rlim_t>> resources;
  std::optional<cpu_set_t> cores;

  // Throws PolicyError for a core that this process may not use.
  static ProcessLimits from(const Policy& policy);
  // Before the filter, which traps the call. Throws.
  void pin_to_cores() const;
  // The others. Allocates nothing. False, with errno set, on failure.
  [[nodiscard]] bool apply() const;
};

}  // namespace sandlock::confine
