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
  HoldingsGauge(const Stores& stores, Stores::Walk walk) : stores_(stores), kind_of_walk_(walk) {}
  HoldingsGauge(const HoldingsGauge&) = delete;
  HoldingsGauge& operator=(const HoldingsGauge&) = delete;
  ~HoldingsGauge() { stop_.request_stop(); }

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
  Stores::Walk kind_of_walk_;
  std::stop_source stop_;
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
