// The options that change what a sandbox sees of the user's files.
#pragma once

#include <memory>
#include <string>

#include "sandlock/error.hpp"
#include "sandlock/outcome.hpp"
#include "supervisor/layout.hpp"

namespace sandlock::supervisor {

namespace workspace {
class Workspace;
}

// Whether any of them is set.
bool changes_view(const Policy& policy);

class Project {
 public:
  // If the policy changes the view, this fills in `layout` around its `tmpdir`.
  Project(const Policy& policy, const std::string& sandbox_name, Layout& layout);
  ~Project();

  // Commits, aborts or keeps the workspace. Called once nothing of the sandbox is left.
  void settle(Outcome& outcome);
  // Whether `settle` kept it because the policy said so.
  [[nodiscard]] bool kept() const { return kept_; }

 private:
  void plan(const Policy& policy, Layout& layout);
  void conclude(workspace::Workspace& layer, BranchAction action, Outcome& outcome);
  void abandon() noexcept;

  std::string name_;
  std::string tmpdir_;
  BranchAction on_exit_;
  BranchAction on_error_;
  bool kept_ = false;
  std::unique_ptr<workspace::Workspace> workspace_;
};

}  // namespace sandlock::supervisor
