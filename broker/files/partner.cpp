#include "broker/files/partner.hpp"

#include <pthread.h>

#include <algorithm>

#include "base/error.hpp"

namespace sandlock::broker {
namespace {

constexpr auto kLongestSpin = std::chrono::microseconds(150);
constexpr unsigned kLeastBurst = 4;
constexpr unsigned kLongestRest = 256;

// False if it had to sleep.
bool take_turn(sem_t& turn, bool spins) {
  const auto end = std::chrono::steady_clock::now() + kLongestSpin;
  while (spins && std::chrono::steady_clock::now() < end) {
    if (sem_trywait(&turn) == 0) return true;
  }
  retry([&] { return sem_wait(&turn); });
  return false;
}

}  // namespace

Partner::Partner() {
  sem_init(&given_, 0, 0);
  sem_init(&done_, 0, 0);
  sched_getaffinity(0, sizeof usable_, &usable_);
  thread_ = std::thread(&Partner::serve, this);
}

Partner::~Partner() {
  hand_over(nullptr);
  thread_.join();
}

void Partner::serve() {
  for (bool more = true, spins = false; more; sem_post(&done_)) {
    take_turn(given_, spins);
    spins = is_apart_;
    more = act_ != nullptr;
    if (more) result_ = (*act_)();
    if (result_ < 0) result_ = -errno;
  }
}

void Partner::choose_core() {
  burst_ = Clock::now() - last_turn_ < kLongestSpin ? burst_ + 1 : 0;
  if (rest_left_ > 0) --rest_left_;
  const bool is_apart = burst_ >= kLeastBurst && rest_left_ == 0 && CPU_COUNT(&usable_) > 1;
  const int core = sched_getcpu();
  if (core < 0 || core >= CPU_SETSIZE) return;
  cpu_set_t wanted = usable_;
  if (is_apart) {
    CPU_CLR(core, &wanted);
  } else {
    CPU_ZERO(&wanted);
    CPU_SET(core, &wanted);
  }
  is_apart_ = is_apart;
  if (CPU_EQUAL(&wanted, &placed_)) return;
  placed_ = wanted;
  pthread_setaffinity_np(thread_.native_handle(), sizeof wanted, &wanted);
}

int Partner::hand_over(const Act* act) {
  const bool was_spinning = is_apart_;
  choose_core();
  act_ = act;
  sem_post(&given_);
  const bool was_prompt = take_turn(done_, is_apart_);
  if (is_apart_ && was_prompt) {
    rest_ -= (rest_ + 7) / 8;
  } else if (is_apart_ && was_spinning) {  // its first turn there had to wake it
    rest_left_ = rest_;
    rest_ = std::min(4 * rest_ + 4, kLongestRest);
  }
  last_turn_ = Clock::now();
  return result_;
}

}  // namespace sandlock::broker
