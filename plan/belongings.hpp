// What one command may read beyond the grants: its own program, and that program's installation.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace sandlock::plan {

struct Belongings {
  Program program;
  std::vector<std::string> paths;      // real ones that need a rule, besides the program's file
  std::vector<confine::Mount> mounts;  // for those that a private place covers
};

// In both, `root` is as for open_inside.
Program::Finder make_finder(const Privacy& privacy, int root);
Belongings find_belongings(const Plan& plan, int root, const std::string& name,
                           const Environment& environment, const std::string& cwd);

}  // namespace sandlock::plan
