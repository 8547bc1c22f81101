// Work that takes as long as a workload or a client makes it, kept off the loop.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

// Runs jobs in order, on a thread that exists only while there are any. Where no thread can be
// had, as in a fork storm, they run on the loop after all. Only the loop may call it.
class Worker {
 public:
  explicit Worker(Loop& loop);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  // Drops the jobs that have not begun, and waits for the one that has.
  ~Worker();

  // `done` is called on the loop afterwards. What `work` throws is thrown there instead.
  void run(Callback work, Callback done = nullptr);

  // The same, and `done` gets what `work` returns.
  template <class Work, class Done>
  void compute(Work work, Done done) {
    const auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
    run([result, work = std::move(work)]() mutable { result->emplace(work()); },
        [result, done = std::move(done)]() mutable { done(std::move(**result)); });
  }

  // The jobs whose `done` is still to come, and all that it was ever given.
  [[nodiscard]] std::uint64_t unfinished() const;
  [[nodiscard]] std::uint64_t submitted() const { return submitted_; }
  // Blocks until all the work has been done.
  void drain();

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::uint64_t submitted_ = 0;
};

}  // namespace sandlock::supervisor
