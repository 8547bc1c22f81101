#include "supervisor/lifecycle/teardown.hpp"

#include <csignal>

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

// Only a process that is stuck in the kernel outlasts this.
constexpr auto kPatience = 5s;

}  // namespace

Teardown::Teardown(Loop& loop, std::function<Lister()> targets,
                   std::function<void(ProcessList)> give_up)
    : targets_(std::move(targets)), give_up_(std::move(give_up)), timer_(loop), worker_(loop) {}

void Teardown::begin(Clock::duration grace) {
  if (grace <= 0s) kill_now();
  if (phase_ >= Phase::Killing) return;
  if (phase_ == Phase::Idle || Clock::now() + grace < timer_.expiry()) {
    timer_.start(grace, [this] { kill_now(); });
  }
  if (std::exchange(phase_, Phase::Grace) == Phase::Idle) {
    worker_.run([list = targets_()] { signal_tree(list, SIGTERM, /*wake=*/true); });
  }
}

void Teardown::kill_now() {
  if (phase_ == Phase::Done) return;
  phase_ = Phase::Killing;
  if (++rounds_ == 1) killing_since_ = Clock::now();
  const auto spent = Clock::now() - killing_since_;
  timer_.start(std::clamp<Clock::duration>(spent / 8, 5ms, 1s), [this] { kill_now(); });
  const Lister list = targets_();
  if (!list || worker_.unfinished() > 0) return;
  const auto kill_listed = [list] {
    ProcessList found = list();
    kill_round(found);
    return found;
  };
  worker_.compute(kill_listed, [this, spent](ProcessList found) {
    has_killed_ = true;
    if (spent > kPatience && phase_ == Phase::Killing) give_up_(std::move(found));
  });
}

bool Teardown::overdue() const {
  return killing() && has_killed_ && Clock::now() - killing_since_ > 250ms;
}

void Teardown::finish() {
  phase_ = Phase::Done;
  timer_.cancel();
}

}  // namespace sandlock::supervisor
