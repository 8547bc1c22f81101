// The one sandbox of a server, through its restores. Any thread may call any member.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "sandlock/sandbox.hpp"

namespace sandlock::mcp {

class Session {
 public:
  Session(Policy policy, const std::string& name);

  // As it was given.
  [[nodiscard]] const Policy& policy() const { return policy_; }
  // Waits for a restore that is under way.
  std::shared_ptr<Sandbox> sandbox();

  // A label means something only here, so the model can name none of the user's snapshots.
  void snapshot(const std::string& label);
  // Ends every process, and goes on from those files.
  void restore(const std::string& label);
  // Returns what the user should be told.
  std::vector<std::string> close();

 private:
  [[nodiscard]] Policy standing_policy() const;
  void require_same_paths(const Policy& policy) const;
  void require_same_programs() const;
  void take_down();

  Policy policy_;
  std::string programs_;  // as they were at the start
  bool keeps_by_default_ = false;
  std::map<std::string, std::optional<std::string>> first_paths_;  // where each led

  std::mutex mutex_;
  std::shared_ptr<Sandbox> sandbox_;
  std::map<std::string, std::string> labels_;
  std::vector<std::string> snapshots_;  // the oldest first
  // From the end of one sandbox until the next is up, which may fail and be tried again.
  std::optional<Policy> next_policy_;
  std::string undone_;  // a snapshot of what the one that ended had
};

}  // namespace sandlock::mcp
