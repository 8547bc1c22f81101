#include "supervisor/layout.hpp"

#include <algorithm>

#include "base/path.hpp"

namespace sandlock::supervisor {
namespace {

bool leaves_out(const confine::Grant& grant, const std::string& path) {
  return std::ranges::any_of(grant.except,
                             [&](const std::string& left) { return is_within(path, left); });
}

}  // namespace

Layout plan_layout(const Policy& policy, const std::string& tmpdir) {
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
           is_within(path, grant.path) && !leaves_out(grant, path);
  });
}

bool may_grant_program(const Layout& layout, const std::string& path) {
  return std::ranges::none_of(layout.grants,
                              [&](const confine::Grant& grant) { return leaves_out(grant, path); });
}

}  // namespace sandlock::supervisor
