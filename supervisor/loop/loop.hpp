// The supervisor's one Asio loop. Watches and timers cancel themselves when destroyed, and a
// callback may destroy its own.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/fd.hpp"

namespace sandlock::supervisor {

using Callback = std::function<void()>;
using Clock = std::chrono::steady_clock;

class Loop {
 public:
  Loop();
  ~Loop();

  // Waits for one event and handles it.
  void step();
  // Runs `callback` in a later step. Any thread may call this.
  void post(Callback callback);

 private:
  friend class Watch;
  friend class Timer;
  struct State;
  std::unique_ptr<State> state_;
};

// Owns a descriptor and makes it non-blocking, so it must not be one that we share with others.
class Watch {
 public:
  Watch() = default;
  Watch(Loop& loop, Fd fd);
  Watch(Watch&&) noexcept = default;
  Watch& operator=(Watch&& other) noexcept;
  ~Watch();

  [[nodiscard]] int fd() const;
  explicit operator bool() const { return state_ != nullptr; }
  // The callback is called for as long as the condition holds. An empty one ends that.
  void on_readable(Callback callback);
  void on_writable(Callback callback);
  Fd release();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(Loop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  // Fires once, in place of any earlier setting.
  void start(Clock::duration delay, Callback callback);
  void cancel();
  [[nodiscard]] bool pending() const;
  [[nodiscard]] Clock::time_point expiry() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sandlock::supervisor
