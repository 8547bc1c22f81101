// The options that change what a sandbox sees of the user's files.
#pragma once

#include <string>

#include "sandlock/error.hpp"
#include "sandlock/outcome.hpp"
#include "supervisor/layout.hpp"

namespace sandlock::supervisor {

class Project {
 public:
  Project(const Policy& policy, const std::string& /*sandbox_name*/, Layout& /*layout*/) {
    if (!policy.fs_denied.empty() || !policy.fs_protected.empty() || policy.workdir ||
        policy.isolate || policy.chroot || !policy.fs_mount.empty() || policy.uid || policy.gid) {
      throw PolicyError("options that need a namespace are not available in this build");
    }
  }

  // Called once nothing of the sandbox is left.
  void settle(Outcome& /*outcome*/) {}
};

}  // namespace sandlock::supervisor
