// A thread that does short acts for another, many thousand times a second.
#pragma once

#include <sched.h>
#include <semaphore.h>

#include <chrono>
#include <functional>
#include <thread>

namespace sandlock::broker {

// Waking an idle core can cost more than the whole act. So the two take turns on one core, and only
// while acts come in a burst does the partner move to another, where both spin between turns. If
// that does not pay, as on a busy machine, it is tried ever more rarely.
class Partner {
 public:
  // It returns as a system call does, and must not throw.
  using Act = std::function<int()>;

  Partner();
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;
  ~Partner();

  // Returns the act's result, or its errno value negated. For one thread at a time.
  int run(const Act& act) { return hand_over(&act); }

 private:
  using Clock = std::chrono::steady_clock;

  int hand_over(const Act* act);
  void choose_core();
  void serve();

  // These three change hands with the turn.
  const Act* act_ = nullptr;  // null to end the thread
  int result_ = 0;
  bool is_apart_ = false;
  sem_t given_{};
  sem_t done_{};

  cpu_set_t usable_{};
  cpu_set_t placed_{};
  Clock::time_point last_turn_;
  unsigned burst_ = 0;  // how many acts have come close together
  unsigned rest_ = 0;   // how many acts go by after a spin in vain
  unsigned rest_left_ = 0;
  std::thread thread_;
};

}  // namespace sandlock::broker
