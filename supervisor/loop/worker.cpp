#include "supervisor/loop/worker.hpp"

#include <csignal>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

namespace sandlock::supervisor {

struct Worker::State : std::enable_shared_from_this<State> {
  explicit State(Loop& owner) : loop(owner) {}

  // Empty once there is none, which ends the thread.
  std::optional<Callback> next_work() {
    const std::scoped_lock lock(mutex);
    running = !work.empty();
    if (!running) return std::nullopt;
    Callback next = std::move(work.front());
    work.pop_front();
    return next;
  }

  void work_until_empty() {
    while (auto job = next_work()) {
      std::exception_ptr error;
      try {
        if (*job) (*job)();
      } catch (const std::exception&) {
        error = std::current_exception();
      }
      job.reset();  // what it holds must be gone by the time that anyone hears of it
      loop.post([weak = weak_from_this(), error] {
        if (const auto state = weak.lock()) state->finish_one(error);
      });
    }
  }

  void finish_one(const std::exception_ptr& error) {
    const Callback callback = std::move(done.front());
    done.pop_front();
    if (error) std::rethrow_exception(error);
    if (callback) callback();
  }

  Loop& loop;
  // The loop's alone.
  std::deque<Callback> done;
  std::thread thread;

  std::mutex mutex;
  std::deque<Callback> work;
  bool running = false;
};

Worker::Worker(Loop& loop) : state_(std::make_shared<State>(loop)) {}

Worker::~Worker() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->work.clear();
  }
  drain();
}

void Worker::run(Callback work, Callback done) {
  ++submitted_;
  state_->done.push_back(std::move(done));
  {
    const std::scoped_lock lock(state_->mutex);
    state_->work.push_back(std::move(work));
    if (std::exchange(state_->running, true)) return;
  }
  drain();  // the last thread, which has nothing left but to exit
  // It must take no signal, not even in the moment in which the loop's thread unblocks one.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  try {
    state_->thread = std::thread(&State::work_until_empty, state_.get());
  } catch (const std::system_error&) {
    state_->work_until_empty();
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

std::uint64_t Worker::unfinished() const {
  return state_->done.size();
}

void Worker::drain() {
  if (state_->thread.joinable()) state_->thread.join();
}

}  // namespace sandlock::supervisor
