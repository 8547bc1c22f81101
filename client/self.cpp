#include "sandlock/self.hpp"

#include "confine/landlock.hpp"
#include "confine/self.hpp"
#include "sandlock/error.hpp"

namespace sandlock {

int landlock_abi_version() {
  const int abi = confine::landlock_abi();
  return abi > 0 ? abi : -1;
}

void confine_current_process(const Policy& policy) {
  if (!policy.env.empty() || policy.clean_env || policy.cwd) {
    throw PolicyError(
        "env, clean_env and cwd apply to a new command; leave them out, and change this process's "
        "own environment and folder first");
  }
  confine::confine_self(policy);
}

}  // namespace sandlock
