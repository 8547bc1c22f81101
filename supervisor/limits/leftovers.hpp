// Files stay when the command that wrote them is ended. The sandbox must not then lose its other
// commands, nor the one that comes to delete them, so a limit gives way by that much for a while.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

namespace sandlock::supervisor {

class Leftovers {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Leftovers(std::uint64_t limit, std::uint64_t room) : limit_(limit), room_(room) {}

  // A culprit writes on until it is dead, and a walk sees that later still.
  void begin_settling() { settling_since_ = std::chrono::steady_clock::now(); }
  // `files` is the part of `used` that outlasts every process, as a walk found it at `as_of`.
  void follow(std::uint64_t used, std::uint64_t files, Time as_of, bool culprit_lives) {
    excused_ = std::min(excused_, files == 0 ? 0 : files + room_);
    if (used + room_ <= limit_ && !settling_since_) {
      excused_ = 0;
      ceiling_.reset();
    }
    if (!settling_since_) return;
    excused_ = std::min(files + room_, used + room_ - std::min(used + room_, limit_));
    if (culprit_lives) begin_settling();
    if (as_of <= *settling_since_) return;
    settling_since_.reset();
    if (!ceiling_ && excused_ > 0) ceiling_ = files + limit_;
  }

  [[nodiscard]] bool is_settling() const { return settling_since_.has_value(); }
  [[nodiscard]] std::uint64_t limit() const { return limit_ + excused_; }
  // Whether files have grown by the whole limit again, without having been cleared up.
  [[nodiscard]] bool is_hopeless(std::uint64_t files) const {
    return ceiling_ && files > *ceiling_;
  }

 private:
  std::uint64_t limit_;
  std::uint64_t room_;
  std::uint64_t excused_ = 0;
  std::optional<std::uint64_t> ceiling_;
  std::optional<Time> settling_since_;
};

}  // namespace sandlock::supervisor
