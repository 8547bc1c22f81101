// The limits on a whole tree, which with no cgroup can only be watched.
#pragma once

#include <cstdint>

#include "base/tree.hpp"
#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

class Sandbox;

// Polls only if the policy sets --max-memory or --max-processes.
class LimitWatch {
 public:
  LimitWatch(Loop& loop, Sandbox& sandbox);

  void stop() { timer_.cancel(); }
  [[nodiscard]] std::uint64_t peak_memory_bytes() const { return peak_; }

 private:
  void poll();
  bool over_memory(const ProcessList& members, std::uint64_t limit);

  Sandbox& sandbox_;
  Timer timer_;
  std::uint64_t peak_ = 0;
};

}  // namespace sandlock::supervisor
