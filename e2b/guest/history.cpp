#include "e2b/guest/history.hpp"

#include <algorithm>

namespace sandlock::e2b {
namespace {

constexpr size_t kMostLines = 1000;
constexpr size_t kMostSamples = 720;

}  // namespace

void History::log(std::string text) {
  const std::scoped_lock lock(mutex_);
  if (lines_.size() == kMostLines) lines_.pop_front();
  lines_.push_back({time_now(), std::move(text)});
}

void History::add(Usage usage) {
  using std::chrono::floor;
  using std::chrono::seconds;
  const std::scoped_lock lock(mutex_);
  if (!samples_.empty() && floor<seconds>(samples_.back().time) == floor<seconds>(usage.time)) {
    samples_.pop_back();
  }
  if (samples_.size() == kMostSamples) samples_.pop_front();
  const bool goes_on = !samples_.empty() && samples_.back().wall_ms < usage.wall_ms &&
                       samples_.back().cpu_ms <= usage.cpu_ms;
  const Usage before = goes_on ? samples_.back() : Usage();
  usage.busy_cores = static_cast<double>(usage.cpu_ms - before.cpu_ms) /
                     static_cast<double>(std::max<std::int64_t>(1, usage.wall_ms - before.wall_ms));
  samples_.push_back(usage);
}

std::vector<LogLine> History::lines() const {
  const std::scoped_lock lock(mutex_);
  return {lines_.begin(), lines_.end()};
}

std::vector<Usage> History::samples() const {
  const std::scoped_lock lock(mutex_);
  return {samples_.begin(), samples_.end()};
}

}  // namespace sandlock::e2b
