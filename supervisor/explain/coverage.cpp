#include "supervisor/explain/coverage.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/path.hpp"

namespace sandlock::explain {
namespace {

using confine::Access;
using confine::Grant;

bool leaves_out(const Grant& grant, const std::string& path) {
  return std::ranges::any_of(grant.except,
                             [&](const std::string& left) { return is_within(path, left); });
}

bool is_public(std::string path, const std::string& top) {
  for (; path != top && path != "/"; path = parent_path(path)) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return true;
    if ((status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH)) == 0) return false;
  }
  return true;
}

bool grants(const Grant& grant, const std::string& holder, Operation operation) {
  if (!is_within(holder, grant.path)) return false;
  if (grant.access == Access::Write) return true;
  if (grant.access == Access::Device) {
    return operation == Operation::Read || operation == Operation::Write;
  }
  if (operation == Operation::List) return !leaves_out(grant, grant.path);
  return operation < Operation::Write && !leaves_out(grant, holder) &&
         (!grant.public_only || is_public(holder, grant.path));
}

}  // namespace

Coverage::Coverage(std::vector<Grant> grants) : grants_(std::move(grants)) {
  // The path as given stays too, since under another root it may be no link.
  for (size_t at = 0, given = grants_.size(); at < given; ++at) {
    Grant resolved = grants_[at];
    resolved.path = real_path(resolved.path).value_or(resolved.path);
    if (resolved.path != grants_[at].path) grants_.push_back(std::move(resolved));
  }
}

bool Coverage::permits(const std::string& holder, Operation operation) const {
  return std::ranges::any_of(grants_,
                             [&](const Grant& grant) { return grants(grant, holder, operation); });
}

bool Coverage::nearest_is_read_only(const std::string& path) const {
  size_t reads = 0;
  size_t writes = 0;
  for (const Grant& grant : grants_) {
    size_t& longest = grant.access == Access::Read ? reads : writes;
    if (is_within(path, grant.path)) longest = std::max(longest, grant.path.size());
  }
  return reads > writes;
}

}  // namespace sandlock::explain
