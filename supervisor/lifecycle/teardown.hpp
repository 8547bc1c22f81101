// SIGTERM, grace, then SIGKILL until a tree is empty.
#pragma once

#include "base/tree.hpp"
#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

// Its owner learns by other means that the tree is empty, and then calls finish().
class Teardown {
 public:
  // `kill` is one round of SIGKILL. `give_up` is called if the rounds have long had no effect.
  Teardown(Loop& loop, Lister list, Callback kill, Callback give_up);

  // A later call can only shorten the grace.
  void begin(Clock::duration grace);
  void kill_now();
  void finish();
  [[nodiscard]] bool begun() const { return phase_ != Phase::Idle; }
  [[nodiscard]] bool killing() const { return phase_ == Phase::Killing; }
  // Whether a round of SIGKILL has been tried before this one, and whether that is long ago.
  [[nodiscard]] bool repeating() const { return rounds_ > 1; }
  [[nodiscard]] bool overdue() const;

 private:
  enum class Phase : std::uint8_t { Idle, Grace, Killing, Done };

  Lister list_;
  Callback kill_;
  Callback give_up_;
  Timer timer_;
  Phase phase_ = Phase::Idle;
  Clock::time_point killing_since_;
  std::uint64_t rounds_ = 0;
};

}  // namespace sandlock::supervisor
