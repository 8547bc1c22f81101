// What a sandbox sees and may touch.
#pragma once

#include "plan/plan.hpp"

namespace sandlock::plan {

struct Files {
  rules::ResolvedPaths paths;
  confine::View view;
  Privacy privacy;
  std::string cwd;
  std::string tmpdir;              // $TMPDIR as seen inside; empty if there is none
  std::string own_folder;          // the same, even where --no-defaults names it in no variable
  std::vector<std::string> unset;  // variables that name places which are out of reach
  std::vector<std::string> warnings;
};

// For a policy that `changes_view`.
Files plan_changed_view(const Policy& policy, const Setting& setting);
Files plan_hosts_view(const Policy& policy, const std::string& tmpdir);

// The first option that Landlock alone cannot give, whatever is granted; null if there is none.
const char* namespace_option(const Policy& policy);

}  // namespace sandlock::plan
