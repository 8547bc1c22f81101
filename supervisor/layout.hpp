// What a sandbox sees and may touch, worked out from its policy.
#pragma once

#include <string>
#include <vector>

#include "confine/grants.hpp"
#include "confine/view/view.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::supervisor {

struct Layout {
  std::vector<confine::Grant> grants;
  confine::View view;
  std::string cwd;     // absolute, as seen inside; empty to inherit ours without naming it
  std::string tmpdir;  // $TMPDIR as seen inside; empty if there is none
  std::vector<std::string> denied;  // what --fs-deny matched, granted or not
  std::vector<std::string> warnings;
  bool metadata_guarded_by_mounts = false;
};

// The plain case; Project plans the others. `tmpdir` is the sandbox's private folder, if any.
Layout plan_layout(const Policy& policy, const std::string& tmpdir);

// Whether a grant with at least `access` covers `path`, which is free of links.
bool is_granted(const Layout& layout, const std::string& path, confine::Access access);
// Whether a command may be given `path`, its own executable, which no grant covers.
bool may_grant_program(const Layout& layout, const std::string& path);

}  // namespace sandlock::supervisor
