// The limits on whole trees: who keeps each, and what becomes of a command that breaks one.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "supervisor/limits/cgroup.hpp"
#include "supervisor/limits/meter.hpp"
#include "supervisor/loop/worker.hpp"

namespace sandlock::supervisor {

class Command;
class Sandbox;

// Nothing runs or polls unless there is a limit.
class Limits {
 public:
  explicit Limits(Sandbox& sandbox) : sandbox_(sandbox) {}

  // Before the first command. `folders` are the host's, and hold the sandbox's own files.
  void begin(const std::vector<std::string>& folders);
  // With init's end, since its pid can then pass to a stranger.
  void stop() { meter_.reset(); }

  // Whether a command must wait for `admit` before its exec.
  [[nodiscard]] bool must_admit() const { return cgroup_.has_value(); }
  // Throws SandboxError.
  void admit(const Command& command);
  [[nodiscard]] bool was_killed_for_memory(const Command& command) const;
  void forget(const Command& command) const;

  // What to tell of a command that was ended for this reason.
  [[nodiscard]] std::string explain(ExitReason reason, const Command* command) const;
  // For a run that ended before a poll saw it. True if it was over. Any thread may call it.
  bool check_disk_at_end(Outcome& outcome) const;

  // Whether --cpu is kept by stopping the tree. `release` lets it go on until the next poll.
  [[nodiscard]] bool stops_processes() const;
  void release();

  [[nodiscard]] const char* keeper_name() const { return cgroup_ ? "cgroup" : "polling"; }
  void exempt(int stream) { stores_.exempt(stream); }
  [[nodiscard]] const Stores& stores() const { return stores_; }
  [[nodiscard]] std::uint64_t peak_memory_bytes() const { return peak_; }

 private:
  void join_cgroup();
  [[nodiscard]] bool is_kept_by_kernel(std::string_view controller) const;
  Meter& meter();
  void on_breach(const Breach& breach);
  void hold();

  Sandbox& sandbox_;
  Stores stores_;
  std::optional<Cgroup> cgroup_;
  std::shared_ptr<ProcessList> held_;  // the worker's alone
  std::uint64_t peak_ = 0;
  std::optional<Meter> meter_;
};

}  // namespace sandlock::supervisor
