#include "client/waiting.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/error.hpp"
#include "policy/units.hpp"

namespace sandlock::client {
namespace {

PollFunction poll_function = poll;

}  // namespace

void set_poll_function(PollFunction function) {
  poll_function = function;
}

Fd lift(Fd fd) {
  return fd && fd.get() <= STDERR_FILENO ? duplicate(fd.get()) : std::move(fd);
}

void Flag::set(bool raised) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(raised_, raised) == raised || !event_) return;
  eventfd_t count = 0;
  if (raised) {
    eventfd_write(event_.get(), 1);
  } else {
    eventfd_read(event_.get(), &count);
  }
}

int Flag::fd() {
  const std::scoped_lock lock(mutex_);
  if (!event_) {
    const int made = eventfd(raised_ ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK);
    event_ = lift(Fd(check(made, "create an event descriptor")));
  }
  return event_.get();
}

Deadline::Deadline(Duration timeout) {
  if (!timeout) return;
  end_ = std::chrono::steady_clock::now() + std::clamp(*timeout, {}, kLongestDuration);
}

int Deadline::milliseconds_left() const {
  if (!end_) return -1;
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(*end_ - std::chrono::steady_clock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

void await(Watches watches, const Deadline& deadline, const std::stop_token& stop) {
  Flag stopped;
  if (stop.stop_possible()) watches.push_back({stopped.fd(), POLLIN, 0});
  const std::stop_callback on_stop(stop, [&] { stopped.set(true); });
  if (poll_function(watches.data(), watches.size(), deadline.milliseconds_left()) < 0 &&
      errno != EINTR) {
    fail("wait for the sandbox");
  }
}

int Poller::assign(const Watches& watches) {
  if (!epoll_) epoll_ = lift(Fd(check(epoll_create1(EPOLL_CLOEXEC), "create a poll descriptor")));
  std::erase_if(members_, [&](int fd) {
    if (std::ranges::find(watches, fd, &pollfd::fd) != watches.end()) return false;
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
    return true;
  });
  for (const pollfd& watch : watches) {
    if (std::ranges::find(members_, watch.fd) != members_.end()) continue;
    epoll_event event{.events = EPOLLIN};
    check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, watch.fd, &event), "watch a descriptor");
    members_.push_back(watch.fd);
  }
  return epoll_.get();
}

}  // namespace sandlock::client
