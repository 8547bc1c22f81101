// Whether a tree is over its memory limit. An exact count of a large tree takes a second, so it
// works with bounds:
//
//   at most   the resident sizes; or the last exact count, and all that may have been touched since
//   at least  the pages that are one process's alone, and the largest set that one shares
//
// Only between the two does it count exactly, a little at each call.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "supervisor/limits/footprint.hpp"
#include "supervisor/limits/sampler.hpp"

namespace sandlock::supervisor {

class MemoryGauge {
 public:
  struct Reading {
    std::uint64_t bytes = 0;  // a guess, unless it is over
    bool is_over = false;
  };

  // `held` is what files in memory hold, mapped or not.
  Reading read(std::span<const Sample* const> members, std::uint64_t held, std::uint64_t limit);
  // Whether it needs more calls, even if nothing runs.
  [[nodiscard]] bool is_counting() const { return !uncounted_.empty() || overs_ > 0; }
  // When the next call is due, if it should come sooner than thrift would have it.
  [[nodiscard]] std::optional<std::chrono::nanoseconds> due_in() const { return due_in_; }
  // About how much is this process's doing.
  [[nodiscard]] std::uint64_t share_of(pid_t pid) const;

 private:
  using Time = std::chrono::steady_clock::time_point;
  struct Entry {
    ProcessInfo process;
    Footprint resident;
    Footprint measured;
    std::uint64_t growth = 0;  // at most, since it was measured
    bool is_stale = true;      // it has run since then
    bool is_counted = false;   // in the count that is under way
    bool was_measured = false;
    bool is_present = false;
    // What it shared when it was measured. A fork makes that unknown.
    std::optional<std::uint64_t> shared{};

    // Whether its resident size says how much it alone holds.
    [[nodiscard]] bool is_predictable() const;
    [[nodiscard]] std::uint64_t own() const;
  };

  void follow(std::span<const Sample* const> members);
  static void measure(Entry& entry);
  void measure_those_that_grew(Time deadline);
  void measure_newcomers(std::span<const Sample* const> members, Time deadline);
  [[nodiscard]] std::uint64_t at_least() const;
  void foresee(std::uint64_t limit);
  [[nodiscard]] bool confirms(std::uint64_t limit);
  // The total, once it is complete.
  std::optional<std::uint64_t> go_on_counting(Time deadline);

  std::map<pid_t, Entry> entries_;
  std::uint64_t held_ = 0;
  std::uint64_t counted_ = 0;
  std::uint64_t growth_ = 0;  // since that count began
  std::uint64_t growth_before_count_ = 0;
  Time recount_at_;
  std::vector<pid_t> uncounted_;
  int overs_ = 0;  // counts in a row
  std::uint64_t last_least_ = 0;
  Time last_read_at_ = std::chrono::steady_clock::now();
  std::optional<std::chrono::nanoseconds> due_in_;
};

}  // namespace sandlock::supervisor
