#include "supervisor/limits/memory_gauge.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace sandlock::supervisor {
namespace {

constexpr auto kSlice = std::chrono::milliseconds(2);
constexpr auto kNewcomerSlice = std::chrono::milliseconds(8);
// So near the limit, measuring a large process would only make the verdict late.
constexpr auto kImminent = std::chrono::milliseconds(20);
// A fault can bring in a huge page, so the bound on growth is not trusted for longer.
constexpr auto kRecountInterval = std::chrono::seconds(30);
constexpr std::uint64_t kCountsToLimit = 16;
constexpr std::uint64_t kNotableGrowth = 2U << 20U;
constexpr std::uint64_t kNotableRise = 512U << 10U;

std::chrono::steady_clock::time_point time_now() {
  return std::chrono::steady_clock::now();
}

}  // namespace

bool MemoryGauge::Entry::is_predictable() const {
  return shared && resident.shmem < kNotableGrowth;
}

std::uint64_t MemoryGauge::Entry::own() const {
  if (!is_predictable()) return std::min(measured.exclusive, resident.total);
  return resident.total - std::min(resident.total, shared.value_or(0) + resident.shmem);
}

void MemoryGauge::follow(std::span<const Sample* const> members) {
  static const std::uint64_t page = sysconf(_SC_PAGESIZE);
  bool has_newcomer = false;
  for (const Sample* member : members) {
    const ProcessInfo& process = member->process;
    Entry& entry = entries_[process.pid];
    const bool is_new = entry.process.pid == 0 || entry.process.start_time != process.start_time;
    if (is_new) {
      has_newcomer = true;
      const auto parent = entries_.find(process.parent);
      entry = {.resident = parent != entries_.end() ? parent->second.resident : Footprint()};
    }
    entry.is_present = true;
    if (!is_new && !member->has_run) continue;
    const Footprint resident = resident_footprint(process);
    // Copying a shared page shows only as a fault.
    const std::uint64_t growth =
        resident.total - std::min(resident.total, entry.resident.total) +
        (process.faults - std::min(process.faults, entry.process.faults)) * page;
    entry.process = process;
    entry.resident = resident;
    entry.growth += growth;
    entry.is_stale = true;
    growth_ += growth;
  }
  for (auto at = entries_.begin(); at != entries_.end();) {
    if (has_newcomer && at->second.is_stale) at->second.shared.reset();
    at = std::exchange(at->second.is_present, false) ? std::next(at) : entries_.erase(at);
  }
}

void MemoryGauge::measure(Entry& entry) {
  const std::uint64_t before = resident_footprint(entry.process).total;
  entry.measured = proportional_footprint(entry.process);
  entry.resident = resident_footprint(entry.process);
  const std::uint64_t most = std::max(before, entry.resident.total);
  entry.shared = most - std::min(most, entry.measured.exclusive);
  entry.growth = 0;
  entry.is_stale = false;
  entry.was_measured = true;
}

void MemoryGauge::measure_those_that_grew(Time deadline) {
  while (!entries_.empty() && time_now() < deadline) {
    Entry& most = std::ranges::max_element(entries_, {}, [](const auto& each) {
                    return each.second.growth;
                  })->second;
    if (most.growth < kNotableGrowth) return;
    measure(most);
  }
}

// A child that has gone to sleep is measured at once, which costs about as much as its fork did.
void MemoryGauge::measure_newcomers(std::span<const Sample* const> members, Time deadline) {
  for (const Sample* member : members) {
    Entry& entry = entries_[member->process.pid];
    if (member->has_run || entry.was_measured || entry.resident.total < kNotableGrowth) continue;
    due_in_ = std::chrono::nanoseconds();
    if (time_now() >= deadline) return;
    measure(entry);
  }
}

std::uint64_t MemoryGauge::at_least() const {
  std::uint64_t exclusive = 0;
  std::uint64_t shared = 0;
  std::uint64_t shmem = 0;
  for (const auto& [pid, entry] : entries_) {
    const std::uint64_t own = entry.own();
    exclusive += own;
    shared = std::max(shared, entry.resident.total - own);
    shmem += entry.resident.shmem;
  }
  return exclusive + shared + unmapped_part(held_, shmem);
}

// The next reading is due when the tree would reach the limit at its present pace.
void MemoryGauge::foresee(std::uint64_t limit) {
  const std::uint64_t least = at_least();
  const std::uint64_t rise = least - std::min(least, std::exchange(last_least_, least));
  const Time now = time_now();
  const auto elapsed = now - std::exchange(last_read_at_, now);
  due_in_.reset();
  if (rise < kNotableRise || least > limit) return;
  constexpr double kFarAhead = 100;
  const double readings = static_cast<double>(limit - least) / static_cast<double>(rise);
  if (readings < kFarAhead)
    due_in_ = std::chrono::duration_cast<std::chrono::nanoseconds>(elapsed * readings);
}

// Twice, since a fork in mid-count can show the same pages in two processes.
bool MemoryGauge::confirms(std::uint64_t limit) {
  std::vector<Entry*> moving;
  for (auto& [pid, entry] : entries_) {
    if (entry.is_predictable()) continue;
    if (entry.measured.exclusive >= kNotableGrowth ||
        (entry.is_stale && entry.measured.exclusive > 0)) {
      moving.push_back(&entry);
    }
  }
  for (int pass = 0; pass < 2 && at_least() > limit; ++pass) {
    for (Entry* entry : moving) measure(*entry);
    // Afterwards, or a child that has made an exec since would still seem to share those pages.
    for (auto& [pid, entry] : entries_) {
      if (entry.is_stale && entry.resident.total >= kNotableGrowth)
        entry.resident = resident_footprint(entry.process);
    }
  }
  return at_least() > limit;
}

std::optional<std::uint64_t> MemoryGauge::go_on_counting(Time deadline) {
  if (uncounted_.empty()) {
    growth_before_count_ = growth_;
    for (auto& [pid, entry] : entries_) {
      entry.is_counted = false;
      uncounted_.push_back(pid);
    }
  }
  for (; !uncounted_.empty() && time_now() < deadline; uncounted_.pop_back()) {
    if (const auto found = entries_.find(uncounted_.back()); found != entries_.end()) {
      measure(found->second);
      found->second.is_counted = true;
    }
  }
  if (!uncounted_.empty()) return std::nullopt;
  Footprint sum;
  for (const auto& [pid, entry] : entries_) {
    if (!entry.is_counted) continue;
    sum.total += std::min(entry.measured.total, entry.resident.total);
    sum.shmem += entry.measured.shmem;
  }
  growth_ -= growth_before_count_;
  recount_at_ = time_now() + kRecountInterval;
  return sum.total + unmapped_part(held_, sum.shmem);
}

MemoryGauge::Reading MemoryGauge::read(std::span<const Sample* const> members, std::uint64_t held,
                                       std::uint64_t limit) {
  follow(members);
  growth_ += held - std::min(held, std::exchange(held_, held));
  foresee(limit);
  Footprint sum;
  for (const auto& [pid, entry] : entries_) {
    sum.total += entry.resident.total;
    sum.shmem += entry.resident.shmem;
  }
  if (const std::uint64_t at_most = sum.total + unmapped_part(held, sum.shmem); at_most <= limit) {
    counted_ = at_most;
    growth_ = 0;
    overs_ = 0;
    uncounted_.clear();
    recount_at_ = time_now() + kRecountInterval;
    return {at_most};
  }
  // It counts well before it must, since a count could not keep up with a sudden growth.
  if (growth_ < limit / kCountsToLimit && counted_ + growth_ <= limit && !is_counting() &&
      time_now() < recount_at_)
    return {counted_ + growth_};

  if (confirms(limit)) return {at_least(), true};
  if (due_in_ && *due_in_ < kImminent) return {counted_ + growth_};
  measure_those_that_grew(time_now() + kSlice);
  if (confirms(limit)) return {at_least(), true};
  measure_newcomers(members, time_now() + kNewcomerSlice);
  if (const auto total = go_on_counting(time_now() + kSlice)) {
    counted_ = *total;
    overs_ = counted_ > limit ? overs_ + 1 : 0;
  }
  if (overs_ < 2) return {counted_ + growth_};
  overs_ = 0;
  return {counted_, true};
}

std::uint64_t MemoryGauge::share_of(pid_t pid) const {
  const auto found = entries_.find(pid);
  if (found == entries_.end()) return 0;
  const Entry& entry = found->second;
  return std::min(entry.resident.total, entry.measured.total + entry.growth);
}

}  // namespace sandlock::supervisor
