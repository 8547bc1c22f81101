// The supervisor's own children: init, and whatever comes to it when init dies.
#pragma once

#include <cstdint>
#include <set>

#include "base/tree.hpp"

namespace sandlock::supervisor {

// A shell that execs us can hand down children, as in `sandlock run ... 2> >(tee log)`. Those and
// their descendants are not the sandbox's, and are left alone.
class Children {
 public:
  // Makes this process a subreaper.
  Children();

  // Everything below us that is the sandbox's, init included.
  [[nodiscard]] ProcessList all(const std::set<pid_t>& helpers) const;
  [[nodiscard]] bool any(const std::set<pid_t>& helpers) const;
  // Calls `on_change(pid, wait status)` for each child that has exited or stopped.
  void reap(const std::function<void(pid_t, int)>& on_change);

  // Of all that were reaped.
  [[nodiscard]] std::uint64_t cpu_us() const { return cpu_us_; }
  [[nodiscard]] std::uint64_t peak_memory_bytes() const { return peak_; }

 private:
  [[nodiscard]] bool is_foreign(const ProcessInfo& child) const;

  bool inherited_;
  std::uint64_t cpu_us_ = 0;
  std::uint64_t peak_ = 0;
};

}  // namespace sandlock::supervisor
