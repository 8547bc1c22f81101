#include "broker/files/wall.hpp"

#include <chrono>
#include <csignal>
#include <future>
#include <thread>

#include "base/signals.hpp"
#include "broker/core/signal_watch.hpp"
#include "confine/landlock.hpp"

namespace sandlock::broker {
namespace {

// Lets SIGRTMIN break this thread's system calls.
void become_interruptible() {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  sigaction(SIGRTMIN, &action, nullptr);
  const sigset_t only = signal_set({SIGRTMIN});
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

}  // namespace

// Landlock takes a copy of the rules, so new ones need a new thread.
void Wall::renew() {
  generation_ = init_.command_rules->generation();
  const Act confine = [this] { return confine::enforce_ruleset(init_.ruleset.get()) ? 0 : -1; };
  if (thread_.emplace().run(confine) == 0) return;
  thread_.reset();
  throw CallError{EACCES};
}

int Wall::run(const Act& act) {
  if (!thread_ || init_.command_rules->generation() != generation_) renew();
  const int result = thread_->run(act);  // NOLINT(bugprone-unchecked-optional-access)
  if (result < 0) throw CallError{-result};
  return result;
}

Verdict Wall::answer_apart(const Call& call, Routes::Handler act) const {
  return answer_later(call, [ruleset = init_.ruleset.get(),
                             act = std::move(act)](const Call& later) {
    std::packaged_task<Verdict()> task([&] {
      if (!later.was_excused() && !confine::enforce_ruleset(ruleset)) throw CallError{EACCES};
      become_interruptible();
      return act(later);
    });
    std::future<Verdict> result = task.get_future();
    std::thread actor(std::move(task));
    SignalWatch signals;
    int interruption = 0;
    while (result.wait_for(std::chrono::milliseconds(SignalWatch::slice_ms())) !=
           std::future_status::ready) {
      if (interruption == 0) interruption = later.waiting() ? signals.look(later) : EINTR;
      if (interruption != 0) pthread_kill(actor.native_handle(), SIGRTMIN);
    }
    actor.join();
    const Verdict verdict = result.get();
    return interruption != 0 && verdict.result == -EINTR ? Verdict::error(interruption) : verdict;
  });
}

}  // namespace sandlock::broker
