#include "broker/core/dispatcher.hpp"

#include <csignal>

#include "broker/core/signal_watch.hpp"

namespace sandlock::broker {
namespace {

constexpr int kMostWaiting = 256;

// A timer or a child's end must not take the question away from the person who is reading it.
constexpr std::uint64_t signals_that_end_a_wait() {
  std::uint64_t bits = 0;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGSTOP}) {
    bits |= std::uint64_t{1} << static_cast<unsigned>(signal - 1);
  }
  return bits;
}

}  // namespace

Verdict Dispatcher::handle(const Call& call) {
  const Routes::Handler* handler = routes_.find(call);
  const std::lock_guard lock(mutex_);
  return handler != nullptr ? (*handler)(call) : Verdict::error(EACCES);
}

Verdict Dispatcher::wait_and_handle(Call call, MustWait wait) {
  Oversight& oversight = *call.source().oversight;
  SignalWatch signals(signals_that_end_a_wait());
  for (;;) {
    const auto answer =
        oversight.questions.await(wait.ticket, std::chrono::milliseconds(SignalWatch::slice_ms()));
    if (!call.waiting()) return Verdict::answered();
    if (answer) {
      call.note_answer(wait, *answer);
    } else if (const int interruption = signals.look(call)) {
      return Verdict::error(interruption);
    } else if (oversight.rules().get() == &call.rules()) {
      continue;
    }
    call = call.renewed();
    try {
      return handle(call);
    } catch (MustWait& next) {
      wait = std::move(next);
    }
  }
}

void Dispatcher::answer(const Call& call) {
  answer_with(call, [this](const Call& first) {
    try {
      return handle(first);
    } catch (const MustWait& wait) {
      if (waiting_ >= kMostWaiting) {
        Call refused = first.renewed();
        refused.refuse_questions();
        return handle(refused);
      }
      ++waiting_;
      const std::shared_ptr<void> place(nullptr, [this](void*) { --waiting_; });
      // The thread's copy of its work would otherwise keep the first question open.
      return answer_later(
          first, [this, place, held = std::make_shared<MustWait>(wait)](const Call& later) {
            return wait_and_handle(later, std::move(*held));
          });
    }
  });
}

}  // namespace sandlock::broker
