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
  // Opens what --from or --workspace names. `policy` is as it was given.
  explicit LiveWorkspace(const Policy& policy);
  LiveWorkspace(const LiveWorkspace&) = delete;
  LiveWorkspace& operator=(const LiveWorkspace&) = delete;
  ~LiveWorkspace() { abandon(); }

  // What the sandbox starts from: empty, unless the policy named something.
  [[nodiscard]] const Record& origin() const { return origin_; }
  // Makes the layer. `record` has the sandbox's folder, root and guards, and `tmpdir` is the
  // sandbox's, which may lie in the folder.
  const Record& begin(const std::string& name, const Record& record, std::string tmpdir);

  [[nodiscard]] const Record& record() const { return workspace_->record(); }
  [[nodiscard]] const std::string& path() const { return workspace_->path(); }
  // Commits, keeps or removes it, and notes in `outcome` what changed or went wrong. Called once,
  // when nothing of the sandbox is left. `was_stopped` is for the orderly end of one that has no
  // main command.
  void settle(Outcome& outcome, bool was_stopped);

 private:
  enum class Fate : std::uint8_t { Commit, Keep, Defer, SetAside, Discard };

  void choose_fates(bool has_project);
  void conclude(Workspace& layer, Fate fate, Outcome& outcome) const;
  static void put_aside(Workspace& layer, Fate fate, Outcome& outcome);
  void abandon() noexcept;

  Policy given_;
  std::optional<Workspace> source_;  // locked until the layer stands on it
  Record origin_;
  std::string tmpdir_;
  Fate on_exit_ = Fate::Discard;
  Fate on_error_ = Fate::Discard;
  std::optional<Workspace> workspace_;  // until it is settled
};

}  // namespace sandlock::workspace
