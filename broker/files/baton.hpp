// Passing a turn between two threads, many thousand times a second.
#pragma once

#include <semaphore.h>

namespace sandlock::broker {

// Waking an idle core can cost more than the whole open, so a taker spins for a moment first. Where
// that does not pay, as on a busy machine, it tries ever more rarely.
class Baton {
 public:
  Baton() { sem_init(&given_, 0, 0); }
  Baton(const Baton&) = delete;
  Baton& operator=(const Baton&) = delete;
  ~Baton() { sem_destroy(&given_); }

  void give() { sem_post(&given_); }
  // By one thread at a time.
  void take();

 private:
  bool spin();

  sem_t given_{};
  unsigned pause_ = 0;  // how many turns go without spinning after one that was in vain
  unsigned left_ = 0;
};

}  // namespace sandlock::broker
