// Handing each call to its handler, one at a time, and again once a question has been answered.
#pragma once

#include <atomic>
#include <mutex>

#include "broker/core/routes.hpp"

namespace sandlock::broker {

class Dispatcher {
 public:
  explicit Dispatcher(const Routes& routes) : routes_(routes) {}

  void answer(const Call& call);

 private:
  Verdict handle(const Call& call);
  Verdict wait_and_handle(Call call, MustWait wait);

  const Routes& routes_;
  std::mutex mutex_;  // the handlers have no locks of their own
  std::atomic<int> waiting_ = 0;
};

}  // namespace sandlock::broker
