// One client's place in the sandbox's log.
#pragma once

#include <cstdint>

#include "protocol/replies.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {

// Output waits for a follower that is about to lose some, but only for a second. One that does not
// catch up in that time holds nothing back until it has, and finds its gaps marked.
class LogFollower {
 public:
  // It starts at the log's present end.
  explicit LogFollower(Sandbox& sandbox);
  LogFollower(const LogFollower&) = delete;
  LogFollower& operator=(const LogFollower&) = delete;
  ~LogFollower() { set_pace(Pace::Free); }

  [[nodiscard]] std::uint64_t lag() const { return sandbox_.output().end() - offset_; }
  // The next piece, which is small enough to encode on the loop.
  protocol::reply::Log next();
  // After any change to the log or to our place in it.
  void regulate();

 private:
  enum class Pace : std::uint8_t { Free, Holding, TooSlow };

  void set_pace(Pace pace);

  Sandbox& sandbox_;
  std::uint64_t offset_;
  bool is_mid_line_ = false;
  Pace pace_ = Pace::Free;
  Timer patience_;
};

}  // namespace sandlock::supervisor
