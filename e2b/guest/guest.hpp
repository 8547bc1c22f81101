// One run of a sandbox's processes: its commands, its watchers and its kernels.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "e2b/guest/contexts.hpp"
#include "e2b/guest/helper.hpp"
#include "e2b/guest/history.hpp"
#include "e2b/guest/job.hpp"
#include "e2b/plan/planner.hpp"

namespace sandlock::e2b {

// A watch that the client polls.
struct Watcher {
  std::mutex mutex;
  std::unique_ptr<Helper> helper;
};

class Guest {
 public:
  // Starts the sandbox, with its home and its account.
  Guest(GuestPlan plan, std::shared_ptr<History> history);

  [[nodiscard]] const GuestPlan& plan() const { return plan_; }
  [[nodiscard]] Sandbox& sandbox() const { return sandbox_; }
  // False from the moment that it begins to end.
  [[nodiscard]] bool alive() const;
  // Readable once it has ended, for whatever cause.
  [[nodiscard]] int gone_fd() const { return ended_fd_; }
  // Throws the SandboxError in flight, or `sandbox_gone` if the sandbox's end has caused it.
  [[noreturn]] void rethrow() const;

  // Both clear everything away, and give what went wrong, if anything did. The second is for one
  // whose files are in a snapshot, so that nothing of it is committed or kept.
  std::string end();
  std::string abandon();

  void set_network(const Policy& rules) const;
  // Empty unless it listens there.
  [[nodiscard]] Fd dial(std::uint16_t port) const;
  [[nodiscard]] Usage measure() const;
  // Of the workload, as the host sees them.
  [[nodiscard]] std::vector<pid_t> pids() const;

  // Throws a Failure if it runs as many as it may.
  std::shared_ptr<Job> add_job(const std::function<std::shared_ptr<Job>()>& start);
  // Newest first, with those that have ended lately.
  std::vector<std::shared_ptr<Job>> jobs();
  [[nodiscard]] const std::shared_ptr<History>& history() const { return history_; }
  Contexts& contexts() { return contexts_; }

  [[nodiscard]] std::unique_ptr<Helper> file_helper(const std::string& method, pollfd client) const;
  // A whole call of the server's own.
  void call_helper(const std::string& method, const Object& request) const;
  std::string add_watcher(std::unique_ptr<Helper> helper);
  // Throws a Failure if there is none.
  std::shared_ptr<Watcher> watcher(const std::string& id, bool remove = false);

 private:
  std::string close(bool is_wanted);
  void forget_old_jobs();

  GuestPlan plan_;
  std::shared_ptr<History> history_;
  mutable Sandbox sandbox_;
  int ended_fd_;
  std::atomic<bool> ending_ = false;
  Contexts contexts_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Job>> jobs_;
  std::ptrdiff_t starting_ = 0;  // jobs that are not there yet
  std::map<std::string, std::shared_ptr<Watcher>> watchers_;
};

}  // namespace sandlock::e2b
