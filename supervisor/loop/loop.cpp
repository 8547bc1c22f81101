#include "supervisor/loop/loop.hpp"

#include <poll.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/error.hpp"

namespace sandlock::supervisor {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

struct Loop::State {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
};

Loop::Loop() : state_(std::make_unique<State>()) {
  try {
    // The reactor takes its descriptors on first use; a shortage should show here.
    const asio::steady_timer first_use(state_->context);
  } catch (const boost::system::system_error& error) {
    fail("start the event loop", error.code().value());
  }
}

Loop::~Loop() = default;

void Loop::step() {
  state_->context.run_one();
}

void Loop::post(Callback callback) {
  asio::post(state_->context, std::move(callback));
}

struct Watch::State : std::enable_shared_from_this<State> {
  struct Side {
    Descriptor::wait_type event;
    Callback callback;
    bool waiting = false;
  };

  explicit State(asio::io_context& context) : descriptor(context) {}

  // Asio recycles its record of a closed descriptor, along with an event that was still queued.
  bool holds(const Side& side) {
    pollfd state{descriptor.native_handle(),
                 side.event == Descriptor::wait_read ? short{POLLIN} : short{POLLOUT}, 0};
    return poll(&state, 1, 0) != 0;
  }

  void arm(Side& side) {
    if (side.waiting || !side.callback || !descriptor.is_open()) return;
    side.waiting = true;
    descriptor.async_wait(side.event, [self = shared_from_this(), &side](const auto& error) {
      side.waiting = false;
      if (error || !self->descriptor.is_open()) return;
      if (const Callback callback = side.callback; callback && self->holds(side)) callback();
      self->arm(side);
    });
  }

  Descriptor descriptor;
  Side input{Descriptor::wait_read};
  Side output{Descriptor::wait_write};
};

Watch::Watch(Loop& loop, Fd fd) : state_(std::make_shared<State>(loop.state_->context)) {
  boost::system::error_code error;
  std::ignore = state_->descriptor.assign(fd.get(), error);
  if (error) fail("watch a descriptor", error.value());
  fd.release();
  std::ignore = state_->descriptor.native_non_blocking(true, error);
  if (error) fail("watch a descriptor", error.value());
}

Watch& Watch::operator=(Watch&& other) noexcept {
  release();
  state_ = std::move(other.state_);
  return *this;
}

Watch::~Watch() {
  release();
}

int Watch::fd() const {
  return state_ ? state_->descriptor.native_handle() : -1;
}

void Watch::on_readable(Callback callback) {
  state_->input.callback = std::move(callback);
  state_->arm(state_->input);
}

void Watch::on_writable(Callback callback) {
  state_->output.callback = std::move(callback);
  state_->arm(state_->output);
}

Fd Watch::release() {
  const auto state = std::exchange(state_, nullptr);
  return Fd(state ? state->descriptor.release() : -1);
}

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context) {}

  asio::steady_timer timer;
  Callback callback;
  std::uint64_t setting = 0;
};

Timer::Timer(Loop& loop) : state_(std::make_shared<State>(loop.state_->context)) {}

Timer::~Timer() {
  state_->callback = nullptr;  // the wait holds only a weak pointer, so it goes with the state
}

void Timer::start(Clock::duration delay, Callback callback) {
  state_->callback = std::move(callback);
  state_->timer.expires_after(delay);
  state_->timer.async_wait(
      [weak = std::weak_ptr(state_), setting = ++state_->setting](const auto& /*error*/) {
        const auto state = weak.lock();
        if (state && state->setting == setting && state->callback) {
          std::exchange(state->callback, nullptr)();
        }
      });
}

void Timer::cancel() {
  if (std::exchange(state_->callback, nullptr)) state_->timer.cancel();
}

bool Timer::pending() const {
  return state_->callback != nullptr;
}

Clock::time_point Timer::expiry() const {
  return state_->timer.expiry();
}

}  // namespace sandlock::supervisor
