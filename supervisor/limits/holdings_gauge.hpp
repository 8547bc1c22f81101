// Keeps up with what Stores hold, at a bounded share of a core.
#pragma once

#include <future>
#include <map>
#include <span>

#include "supervisor/limits/sampler.hpp"
#include "supervisor/limits/stores.hpp"

namespace sandlock::supervisor {

class HoldingsGauge {
 public:
  HoldingsGauge(const Stores& stores, bool only_in_memory)
      : stores_(stores), only_in_memory_(only_in_memory) {}

  struct Reading {
    Holding all;
    Holding named;                                // the part that stays when the processes end
    std::chrono::steady_clock::time_point as_of;  // when the walk that it rests on began
  };

  Reading read(std::span<const Sample* const> members, bool has_run);
  // Whether it needs more calls, even if nothing runs.
  [[nodiscard]] bool is_behind() const { return is_walk_due_ || walk_.valid() || has_unread_; }

 private:
  using Time = std::chrono::steady_clock::time_point;
  struct Holder {
    Holdings files;
    Time read_at;
    bool is_stale = true;
  };

  void follow_folders();
  Holding follow_holders(std::span<const Sample* const> members);

  const Stores& stores_;
  bool only_in_memory_;
  std::map<pid_t, Holder> holders_;
  bool has_unread_ = false;
  Holding in_folders_;
  bool is_walk_due_ = true;
  Time walk_at_;
  Time walked_at_;
  std::future<std::pair<Holding, Time>> walk_;  // and when the next may begin
  bool are_walks_quick_ = true;
};

}  // namespace sandlock::supervisor
