#include "supervisor/limits/holdings_gauge.hpp"

#include <algorithm>
#include <tuple>

namespace sandlock::supervisor {
namespace {

// How many times as long as it took the gauge waits before it repeats a piece of work.
constexpr int kRestFactor = 10;
constexpr auto kQuickWalk = std::chrono::milliseconds(2);

std::chrono::steady_clock::time_point after_rest(std::chrono::steady_clock::time_point began) {
  return began + (std::chrono::steady_clock::now() - began) * kRestFactor;
}

}  // namespace

// A long walk gets a thread, so that the other limits are watched meanwhile.
void HoldingsGauge::follow_folders() {
  const Time now = std::chrono::steady_clock::now();
  if (is_walk_due_ && !walk_.valid() && now >= walk_at_) {
    is_walk_due_ = false;
    using std::launch;
    walk_ = std::async(are_walks_quick_ ? launch::deferred : launch::async | launch::deferred,
                       [this, now] {
                         const Holding found = stores_.in_folders(kind_of_walk_, stop_.get_token());
                         return std::pair(found, after_rest(now));
                       });
    walk_at_ = now;
  }
  if (!walk_.valid() || walk_.wait_for(Time::duration()) == std::future_status::timeout) return;
  walked_at_ = walk_at_;
  std::tie(in_folders_, walk_at_) = walk_.get();
  are_walks_quick_ = walk_at_ - walked_at_ < kQuickWalk * kRestFactor;
}

Holding HoldingsGauge::follow_holders(std::span<const Sample* const> members) {
  std::map<pid_t, Holder> present;
  Holdings all;
  has_unread_ = false;
  for (const Sample* member : members) {
    const pid_t pid = member->process.pid;
    present.insert(holders_.extract(pid));
    Holder& holder = present[pid];
    holder.is_stale = holder.is_stale || member->has_run;
    if (holder.is_stale) {
      if (const Time now = std::chrono::steady_clock::now(); now >= holder.read_at) {
        holder = {stores_.nameless_files(member->process), after_rest(now), false};
      }
    }
    has_unread_ = has_unread_ || holder.is_stale;
    // One that shares a file and has not run knows only an earlier size.
    for (const auto& [file, holding] : holder.files) {
      Holding& most = all[file];
      most = {std::max(most.disk, holding.disk), std::max(most.memory, holding.memory)};
    }
  }
  holders_ = std::move(present);
  Holding total;
  for (const auto& [file, holding] : all) total += holding;
  return total;
}

HoldingsGauge::Reading HoldingsGauge::read(std::span<const Sample* const> members, bool has_run) {
  is_walk_due_ = is_walk_due_ || has_run;
  follow_folders();
  Reading reading{.named = stores_.in_own_mounts(), .as_of = walked_at_};
  reading.named += in_folders_;
  reading.named += stores_.in_segments();
  reading.all = follow_holders(members);
  reading.all += reading.named;
  return reading;
}

}  // namespace sandlock::supervisor
