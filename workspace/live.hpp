// The workspace of a sandbox that is running, and what becomes of it at the end.
#pragma once

#include <optional>
#include <string>

#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::workspace {

class LiveWorkspace {
 public:
  // `record` is as for Workspace::create. `tmpdir` is the sandbox's, which may lie in the folder.
  LiveWorkspace(const Policy& policy, const std::string& name, Record record, std::string tmpdir);
  LiveWorkspace(const LiveWorkspace&) = delete;
  LiveWorkspace& operator=(const LiveWorkspace&) = delete;
  ~LiveWorkspace() { abandon(); }

  [[nodiscard]] const Record& record() const { return workspace_->record(); }
  // Commits, aborts or keeps it, and notes in `outcome` what changed or went wrong. Called once,
  // when nothing of the sandbox is left.
  void settle(Outcome& outcome);
  // Whether `settle` kept it because the policy said so.
  [[nodiscard]] bool kept() const { return kept_; }

 private:
  void conclude(Workspace& layer, BranchAction action, Outcome& outcome);
  void abandon() noexcept;

  std::string tmpdir_;
  BranchAction on_exit_;
  BranchAction on_error_;
  bool kept_ = false;
  std::optional<Workspace> workspace_;  // until it is settled
};

}  // namespace sandlock::workspace
