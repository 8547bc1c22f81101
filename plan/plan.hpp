// The planner: from a policy and a host to everything that starting a sandbox needs.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "confine/launch.hpp"
#include "confine/protections.hpp"
#include "confine/view/view.hpp"
#include "plan/program.hpp"
#include "rules/rules.hpp"
#include "sandlock/policy.hpp"
#include "workspace/plan.hpp"

namespace sandlock::plan {

struct Plan {
  std::shared_ptr<const rules::Rules> rules;  // with the grants
  confine::Enforcement enforcement;
  confine::FilterShape filter;
  confine::Restraints restraints;
  confine::View view;
  Environment environment;
  std::string cwd;  // absolute, as seen inside; empty to inherit ours without naming it
  std::vector<std::string> warnings;
};

// What the caller has settled for this one sandbox.
struct Setting {
  std::string name;
  std::string tmpdir;  // its private folder on the host, if `needs_host_tmpdir`
  // Its streams will be files on the host's mounts, which only the broker keeps from chmod.
  bool host_streams = false;
  // Makes the layer for --workdir and fills in the record, since the planner itself makes nothing.
  std::function<workspace::Record(workspace::Record)> make_workspace;
};

// Throws PolicyError if this host cannot enforce the policy. The caller has one thread.
Plan make_plan(const Policy& policy, const confine::Host& host, const Setting& setting);

// Whether any option changes what the sandbox sees of the user's files.
bool changes_view(const Policy& policy);
bool needs_host_tmpdir(const Policy& policy);

// The rules of a policy that does not change the view.
rules::Rules plain_rules(const Policy& policy);

}  // namespace sandlock::plan
