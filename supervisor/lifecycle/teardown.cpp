#include "supervisor/lifecycle/teardown.hpp"

#include <csignal>

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

// Only a process that is stuck in the kernel outlasts this.
constexpr auto kPatience = 5s;

}  // namespace

Teardown::Teardown(Loop& loop, Lister list, Callback kill, Callback give_up)
    : list_(std::move(list)), kill_(std::move(kill)), give_up_(std::move(give_up)), timer_(loop) {}

void Teardown::begin(Clock::duration grace) {
  if (grace <= 0s) kill_now();
  if (phase_ >= Phase::Killing) return;
  if (phase_ == Phase::Idle || Clock::now() + grace < timer_.expiry()) {
    timer_.start(grace, [this] { kill_now(); });
  }
  if (std::exchange(phase_, Phase::Grace) == Phase::Idle)
    signal_tree(list_, SIGTERM, /*wake=*/true);
}

void Teardown::kill_now() {
  if (phase_ == Phase::Done) return;
  phase_ = Phase::Killing;
  if (++rounds_ == 1) killing_since_ = Clock::now();
  const auto spent = Clock::now() - killing_since_;
  timer_.start(std::clamp<Clock::duration>(spent / 8, 5ms, 1s), [this] { kill_now(); });
  kill_();
  if (spent > kPatience) give_up_();
}

bool Teardown::overdue() const {
  return killing() && Clock::now() - killing_since_ > 250ms;
}

void Teardown::finish() {
  phase_ = Phase::Done;
  timer_.cancel();
}

}  // namespace sandlock::supervisor
