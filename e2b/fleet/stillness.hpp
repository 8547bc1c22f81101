// A pause is a SIGSTOP, which a timer of the workload's can undo. This notices that.
#pragma once

#include <map>

#include "e2b/guest/guest.hpp"

namespace sandlock::e2b {

class Stillness {
 public:
  [[nodiscard]] Deadline next_look() const { return next_look_; }
  // Looks, if it is time to. Throws.
  bool is_broken(const Guest& guest);

 private:
  std::chrono::seconds interval_{1};
  Deadline next_look_ = Clock::now() + interval_;
  std::map<pid_t, std::chrono::nanoseconds> cpu_times_;
  int stirrings_ = 0;
};

}  // namespace sandlock::e2b
