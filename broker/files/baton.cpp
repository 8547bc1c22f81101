#include "broker/files/baton.hpp"

#include <algorithm>
#include <chrono>

#include "base/error.hpp"

namespace sandlock::broker {
namespace {

constexpr auto kLongestSpin = std::chrono::microseconds(100);
constexpr unsigned kLongestPause = 64;

}  // namespace

bool Baton::spin() {
  const auto end = std::chrono::steady_clock::now() + kLongestSpin;
  while (sem_trywait(&given_) != 0) {
    if (std::chrono::steady_clock::now() > end) return false;
  }
  return true;
}

void Baton::take() {
  if (left_ > 0) {
    --left_;
  } else if (spin()) {
    pause_ /= 2;
    return;
  } else {
    left_ = pause_;
    pause_ = std::min(2 * pause_ + 1, kLongestPause);
  }
  retry([&] { return sem_wait(&given_); });
}

}  // namespace sandlock::broker
