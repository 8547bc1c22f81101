// The thread that polls a sandbox's use, and says which command has broken a limit.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"
#include "supervisor/limits/authors.hpp"
#include "supervisor/limits/holdings_gauge.hpp"
#include "supervisor/limits/leftovers.hpp"
#include "supervisor/limits/memory_gauge.hpp"

namespace sandlock::supervisor {

// --max-processes does not count threads, and bounds them at this.
std::uint64_t most_threads(std::uint64_t max_processes);

struct Breach {
  enum class Scope : std::uint8_t { KeptCommand, MainCommand, Sandbox };

  ExitReason reason = ExitReason::Memory;
  Scope scope = Scope::KeptCommand;
  pid_t branch = 0;     // the child of init that the culprit is under
  ProcessList busiest;  // of its processes, to be killed first
  std::uint64_t memory_bytes = 0;
};

class Meter {
 public:
  // They are called on the meter's thread.
  struct Hooks {
    std::function<std::set<pid_t>()> keepers;
    std::function<void(Breach)> on_breach;
    std::function<void(bool)> on_hold;  // for --cpu: the tree must stop, or may go on
    std::function<void(std::string)> on_failure;
  };

  // It keeps those limits that `limits` has.
  Meter(Policy limits, pid_t init, const Stores& stores, Hooks hooks);

  // Any thread may call these. The second withdraws a breach by the main command.
  void limit_cpu_time(pid_t keeper, CpuTime most);
  void reconsider() { must_reconsider_ = true; }

 private:
  using Time = std::chrono::steady_clock::time_point;
  // A command is known by its keeper, or as 0 if it has none.
  using Blame = std::map<pid_t, std::uint64_t>;

  void run(const std::stop_token& stop);
  void poll();
  void take_roll();
  [[nodiscard]] bool watches_files() const { return limits_.max_memory || limits_.max_disk; }
  [[nodiscard]] bool is_settling() const {
    return memory_left_.is_settling() || disk_left_.is_settling();
  }
  [[nodiscard]] pid_t command_of(const Sample& member) const;
  [[nodiscard]] Blame tally(const std::function<std::uint64_t(const Sample&)>& weigh) const;
  void report(ExitReason reason, const Blame& blame, std::uint64_t memory_bytes = 0);
  void check_processes();
  void check_cpu_time();
  void follow_holdings(bool has_run);
  void check_memory();
  void check_disk();
  void throttle(bool has_run);

  Policy limits_;
  pid_t init_;
  Hooks hooks_;
  TreeSampler sampler_;
  MemoryGauge memory_;
  HoldingsGauge holdings_;
  std::set<pid_t> keepers_;
  std::set<pid_t> doomed_;  // commands that are being ended, and so count no more
  std::vector<const Sample*> members_;
  CpuTime interval_{};  // until the next poll

  HoldingsGauge::Reading held_;
  Authors authors_;
  Leftovers memory_left_;
  Leftovers disk_left_;

  CpuTime spent_{};
  CpuTime debt_{};
  Time throttled_at_ = std::chrono::steady_clock::now();
  bool is_holding_ = false;

  std::atomic<bool> must_reconsider_ = false;
  std::mutex mutex_;
  std::map<pid_t, CpuTime> cpu_limits_;  // under the mutex
  std::condition_variable_any rest_;
  std::jthread thread_;  // last, since it uses the rest
};

}  // namespace sandlock::supervisor
