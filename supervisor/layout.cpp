#include "supervisor/layout.hpp"

#include <algorithm>

#include "base/path.hpp"
#include "supervisor/view/project.hpp"

namespace sandlock::supervisor {
namespace {

bool lies_in(const std::vector<std::string>& folders, const std::string& path) {
  return std::ranges::any_of(folders,
                             [&](const std::string& folder) { return is_within(path, folder); });
}

}  // namespace

Layout plan_layout(const Policy& policy, const std::string& tmpdir) {
  if (changes_view(policy)) return {.tmpdir = tmpdir};
  Layout layout{.grants = confine::requested_grants(policy), .tmpdir = tmpdir};
  if (!policy.no_defaults) {
    std::ranges::move(confine::default_grants(), std::back_inserter(layout.grants));
  }
  if (!tmpdir.empty()) layout.grants.push_back({tmpdir, confine::Access::Write});
  if (policy.cwd) layout.cwd = absolute_path(*policy.cwd);
  return layout;
}

bool is_granted(const Layout& layout, const std::string& path, confine::Access access) {
  return std::ranges::any_of(layout.grants, [&](const confine::Grant& grant) {
    return (grant.access == access || grant.access == confine::Access::Write) &&
           is_within(path, grant.path) && !lies_in(grant.except, path);
  });
}

bool may_grant_program(const Layout& layout, const std::string& path) {
  return !lies_in(layout.denied, path);
}

}  // namespace sandlock::supervisor
