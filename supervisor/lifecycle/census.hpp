// Which processes are the sandbox's.
#pragma once

#include <mutex>
#include <set>

#include "base/tree.hpp"
#include "supervisor/lifecycle/children.hpp"

namespace sandlock::supervisor {

// Safe from any thread. A list costs a scan of /proc as long as the workload cares to make it, so
// the loop leaves that to a Worker.
class Census {
 public:
  explicit Census(const Children& children) : children_(children) {}

  // -1 once it has been reaped.
  void set_init(pid_t pid);
  // Our own processes among the sandbox's.
  enum class Helper : std::uint8_t { Keeper, Witness };
  void add(Helper kind, pid_t pid);
  void remove(Helper kind, pid_t pid);

  // Not init, and not the keepers.
  [[nodiscard]] ProcessList workload() const;
  // One command's tree; empty unless `keeper` is one.
  [[nodiscard]] ProcessList kept_by(pid_t keeper) const;
  // Init and the keepers too.
  [[nodiscard]] ProcessList everything() const;

  // These need no scan.
  [[nodiscard]] std::set<pid_t> keepers() const { return known().keepers; }
  [[nodiscard]] bool has_workload() const;
  [[nodiscard]] bool has_anything() const;

 private:
  struct Known {
    pid_t init = -1;
    std::set<pid_t> keepers;
    std::set<pid_t> witnesses;
  };

  [[nodiscard]] Known known() const;

  const Children& children_;
  mutable std::mutex mutex_;
  Known known_;
};

}  // namespace sandlock::supervisor
