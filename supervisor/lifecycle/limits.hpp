// The limits on a whole tree, which with no cgroup can only be watched.
#pragma once

#include <cstdint>

#include "base/tree.hpp"
#include "supervisor/loop/worker.hpp"

namespace sandlock::supervisor {

class Sandbox;

// Polls only if the policy sets --max-memory or --max-processes.
class LimitWatch {
 public:
  LimitWatch(Loop& loop, Sandbox& sandbox);

  [[nodiscard]] std::uint64_t peak_memory_bytes() const { return peak_; }

 private:
  void poll();

  Sandbox& sandbox_;
  Timer timer_;
  std::uint64_t peak_ = 0;
  Worker worker_;
};

}  // namespace sandlock::supervisor
