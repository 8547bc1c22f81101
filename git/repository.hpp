// Where a repository keeps its parts. An earlier run may have written any of the files that say so.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "git/config.hpp"
#include "git/index.hpp"

namespace sandlock::git {

// Paths are absolute. All but `named_as` are free of links.
struct Repository {
  std::string top;           // of the work tree; empty if there is none
  std::string named_as;      // the git folder, as `.git` names it
  std::string git_dir;       // empty if that leads nowhere
  std::string common_dir;    // what its worktrees share; the same as `git_dir` in the main one
  bool by_variable = false;  // the caller's GIT_DIR chose it

  // The one whose `.git` is in `folder`.
  static std::optional<Repository> of_work_tree(const std::string& folder);
  static Repository of_git_dir(const std::string& path, const std::string& top = "");

  // Where a linked worktree's record says that its `.git` is; empty for any other.
  [[nodiscard]] std::string recorded_marker() const;
  [[nodiscard]] Config own_config() const;
  // The index is sorted, so with `bound` it is read only until a path comes after that.
  void for_each_tracked(const TrackedVisitor& visit, std::string_view bound = {}) const;
  // Whether something that only git's data could show ties that data to this work tree. Without
  // it, `.git` may have been planted to reach another repository.
  [[nodiscard]] bool is_proven() const;
  // For an `includeIf`.
  [[nodiscard]] bool meets(std::string_view condition, const std::string& file) const;
};

// Whether git would take it for a git folder.
bool is_git_dir(const std::string& folder);
// Each that `folder` lies in, the one that git would use first.
std::vector<Repository> repositories_around(const std::string& folder);

}  // namespace sandlock::git
