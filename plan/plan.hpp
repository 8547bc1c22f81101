// The planner: from a policy and a host to everything that starting a sandbox needs.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "confine/launch.hpp"
#include "confine/protections.hpp"
#include "confine/view/view.hpp"
#include "plan/program.hpp"
#include "rules/rules.hpp"
#include "sandlock/policy.hpp"
#include "view/brokered.hpp"
#include "workspace/record.hpp"

namespace sandlock::project {
class PrivateHome;
class Project;
}  // namespace sandlock::project

namespace sandlock::plan {

// What a view keeps from the sandbox, and gives it of its own.
struct Privacy {
  std::set<std::string> places;     // where the host's files are absent unless they are granted
  std::vector<std::string> grants;  // those that show through
  bool own_terminals = false;
  bool own_root = false;
  bool shows_programs = false;         // a command's own program is brought into those
  std::vector<std::string> concealed;  // the host's paths that are denied or hidden
  std::vector<std::string> fixed;      // with a workspace: the paths inside that no rename may move
  std::shared_ptr<project::PrivateHome> home;
  std::shared_ptr<project::Project> project;
  std::shared_ptr<const view::Brokered> brokered;  // null unless the broker opens the files

  [[nodiscard]] bool covers(const std::string& path) const;
  [[nodiscard]] bool holds_grant(const std::string& folder) const;
  // Whether it is concealed, or holds something that is.
  [[nodiscard]] bool conceals(const std::string& path) const;
  // Null unless the broker gives the private places.
  [[nodiscard]] view::Redirects* redirects() const {
    return brokered ? brokered->redirects.get() : nullptr;
  }
};

struct Plan {
  std::shared_ptr<const rules::Rules> rules;  // with the grants
  confine::Enforcement enforcement;
  confine::FilterShape filter;
  confine::Restraints restraints;
  confine::View view;
  Privacy privacy;
  Environment environment;
  std::string cwd;           // absolute, as seen inside; empty to inherit ours without naming it
  std::string trust_folder;  // as seen inside; empty if there is no proxy
  std::vector<std::string> warnings;
  bool grants_programs = false;  // a command may read its own program
  bool can_isolate = false;      // found out only for --explain
};

// What the caller has settled for this one sandbox.
struct Setting {
  std::string name;
  std::string tmpdir;  // its private folder on the host, if `needs_host_tmpdir`
  // Its streams will be files on the host's mounts, which only the broker keeps from chmod.
  bool host_streams = false;
  bool host_terminal = false;  // likewise, unless the sandbox has a /dev/pts to name it in
  // Makes the layer for --workdir and --image, and fills in the record.
  std::function<workspace::Record(const workspace::Record&)> make_workspace;
  std::string authority;     // the proxy's, in PEM
  workspace::Record origin;  // the image's tree, and the layers of earlier sandboxes
  Environment image_environment;
};

// Throws PolicyError if this host cannot enforce the policy. The caller has one thread.
Plan make_plan(const Policy& policy, const confine::Host& host, const Setting& setting);

// The file of --audit, in its real folder.
std::string audit_path(const Policy& policy);

// Whether any option changes what the sandbox sees of the user's files.
bool changes_view(const Policy& policy);
bool needs_host_tmpdir(const Policy& policy);

// The policy without its private places, if it is for a project that has nothing to guard. Such a
// one is as safe on the host's own view, so it runs there if it must.
std::optional<Policy> plain_project(const Policy& policy);

// The rules of a policy that does not change the view.
rules::Rules plain_rules(const Policy& policy);

}  // namespace sandlock::plan
