#include "e2b/fleet/stillness.hpp"

#include <algorithm>

#include "base/process.hpp"

namespace sandlock::e2b {
namespace {

// The first look finds every process new, and one may still finish a long system call.
constexpr int kMostStirrings = 3;
constexpr std::chrono::seconds kLongestInterval{30};

}  // namespace

bool Stillness::is_broken(const Guest& guest) {
  if (Clock::now() < next_look_) return false;
  std::map<pid_t, std::chrono::nanoseconds> times;
  for (const pid_t pid : guest.pids())
    times[pid] = cpu_time_of(pid).value_or(std::chrono::nanoseconds());
  const bool has_stirred = !std::ranges::includes(cpu_times_, times);
  cpu_times_ = std::move(times);
  interval_ = has_stirred ? std::chrono::seconds(1) : std::min(2 * interval_, kLongestInterval);
  next_look_ = Clock::now() + interval_;
  return has_stirred && ++stirrings_ > kMostStirrings;
}

}  // namespace sandlock::e2b
