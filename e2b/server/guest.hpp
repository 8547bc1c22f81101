// One sandbox of the server: its home, its lifetime, its commands and its watchers.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "e2b/server/file_helper.hpp"
#include "e2b/server/job.hpp"
#include "e2b/wire/encoding.hpp"

namespace sandlock::e2b {

struct GuestPlan {
  std::string id;
  std::int64_t serial;  // counts up from the first sandbox
  std::string template_name;
  TextMap metadata;
  TextMap variables;
  std::chrono::seconds lifetime;
  Policy policy;
  Places places;
  std::string host_home;
  std::string helper;
};

// A watch that the client polls.
struct Watcher {
  std::mutex mutex;
  std::unique_ptr<FileHelper> helper;
};

class Guest {
 public:
  // Makes the home and starts the sandbox.
  explicit Guest(GuestPlan plan);

  [[nodiscard]] const GuestPlan& plan() const { return plan_; }
  [[nodiscard]] const std::string& token() const { return token_; }
  [[nodiscard]] const Sandbox& sandbox() const { return sandbox_; }
  [[nodiscard]] Time started_at() const { return started_at_; }
  [[nodiscard]] Time ends_at() const;
  // False from the moment that it begins to end.
  [[nodiscard]] bool alive() const;

  // Throws the SandboxError in flight, or `sandbox_gone` if the sandbox's end has caused it.
  [[noreturn]] void rethrow() const;

  void set_lifetime(std::chrono::seconds from_now, bool only_longer = false);
  // Waits until the lifetime is over or the sandbox has ended, and then clears everything away.
  void live();
  void request_end();
  // Returns once `live` has finished. Gives what went wrong, if anything did.
  std::string await_end();
  // Readable from then on.
  [[nodiscard]] int gone_fd() const { return gone_.fd(); }

  // Throws a Failure if it runs as many as it may.
  void require_room_for_job();
  void add_job(std::shared_ptr<Job> job);
  // Newest first, with those that have ended lately.
  std::vector<std::shared_ptr<Job>> jobs();

  [[nodiscard]] std::unique_ptr<FileHelper> file_helper(const std::string& method,
                                                        pollfd client) const;
  std::string add_watcher(std::unique_ptr<FileHelper> helper);
  // Throws a Failure if there is none.
  std::shared_ptr<Watcher> watcher(const std::string& id, bool remove = false);

 private:
  void forget_old_jobs();
  void await_deadline();

  GuestPlan plan_;
  std::string token_;
  Time started_at_ = time_now();
  mutable Sandbox sandbox_;  // polling it is not const
  int ended_fd_;
  Bell changed_;
  Bell gone_;

  mutable std::mutex mutex_;
  Deadline deadline_;
  Time ends_at_;
  bool ending_ = false;
  std::string trouble_;
  std::vector<std::shared_ptr<Job>> jobs_;
  std::map<std::string, std::shared_ptr<Watcher>> watchers_;
};

}  // namespace sandlock::e2b
