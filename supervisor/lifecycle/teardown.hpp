// SIGTERM, grace, then SIGKILL until a tree is empty.
#pragma once

#include "base/tree.hpp"
#include "supervisor/loop/worker.hpp"

namespace sandlock::supervisor {

// Its owner learns by other means that the tree is empty, and then calls finish().
class Teardown {
 public:
  // `targets` is called for the SIGTERM and for each round of SIGKILL. What it returns runs off the
  // loop, and may be empty. `give_up` gets what is left once the rounds have long had no effect.
  Teardown(Loop& loop, std::function<Lister()> targets, std::function<void(ProcessList)> give_up);

  // A later call can only shorten the grace.
  void begin(Clock::duration grace);
  void kill_now();
  void finish();
  void drain() { worker_.drain(); }
  [[nodiscard]] bool begun() const { return phase_ != Phase::Idle; }
  [[nodiscard]] bool killing() const { return phase_ == Phase::Killing; }
  // Whether a round of SIGKILL has been tried before this one, and whether that is long ago.
  [[nodiscard]] bool repeating() const { return rounds_ > 1; }
  [[nodiscard]] bool overdue() const;

 private:
  enum class Phase : std::uint8_t { Idle, Grace, Killing, Done };

  std::function<Lister()> targets_;
  std::function<void(ProcessList)> give_up_;
  Timer timer_;
  Phase phase_ = Phase::Idle;
  Clock::time_point killing_since_;
  std::uint64_t rounds_ = 0;
  bool has_killed_ = false;  // on a busy machine, the first round alone can take long
  Worker worker_;            // its own, so that no client's scan can delay a timeout
};

}  // namespace sandlock::supervisor
