// --fs-deny and --fs-protect: from patterns to narrower grants, pins and masks.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "view/draft.hpp"

namespace sandlock::view {

// Works on host paths, so that a rule holds wherever the sandbox is shown the same file.
class Guards {
 public:
  Guards(const Policy& policy, Draft& draft);

  // For a commit to obey: each pattern, and each path that one led to.
  [[nodiscard]] std::vector<std::string> patterns() const;
  [[nodiscard]] std::vector<std::string> denied() const { return {denied_.begin(), denied_.end()}; }
  // Keeps one of our own folders from a sandbox that could write it.
  void shield(const std::string& host);
  // Uses mounts if `mounting` says that there will be some anyway, or if Landlock is not enough.
  void apply(bool mounting);

 private:
  void add(std::string_view flag, const std::string& pattern, std::set<std::string>& into);
  bool take(std::string_view flag, const Matches& matches, const PathMap& map,
            std::set<std::string>& into);
  void narrow_grants();
  void split_grants();
  [[nodiscard]] bool is_outermost(const std::set<std::string>& all, const std::string& host) const;
  void refuse_if_hidden(std::string_view what, const std::string& host) const;

  Draft& draft_;
  std::set<std::string> denied_;
  std::set<std::string> protected_;
  std::set<std::string> passed_;  // the folders and links on the way to those
  std::set<std::string> patterns_;
  std::vector<std::string> absent_;  // plain denied paths that do not exist
};

}  // namespace sandlock::view
