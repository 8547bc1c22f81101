// Until its first exec a command runs on init's memory, which the broker cannot read. So what the
// broker would do for that call is done beforehand.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace sandlock::supervisor {

struct FirstExec {
  std::string folder;
  std::vector<std::string> paths;    // to try in order
  std::vector<std::string> wrapper;  // takes the place of the first argument, unless it is empty
};

// `root` is as for open_inside.
void settle_for_broker(const plan::Plan& plan, int root, const plan::Program& program,
                       FirstExec& first);

}  // namespace sandlock::supervisor
