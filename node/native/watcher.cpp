#include "node/native/watcher.hpp"

#include <sys/epoll.h>

#include <array>
#include <set>

#include "base/error.hpp"

namespace sandlock::node {

Watcher::Watcher() : epoll_(check(epoll_create1(EPOLL_CLOEXEC), "create a poll descriptor")) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = nullptr}};
  check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, has_news_.fd(), &event), "watch a descriptor");
  thread_ = std::thread(&Watcher::run, this);
}

Watcher::~Watcher() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    has_news_.set(true);
  }
  thread_.join();
}

void Watcher::add(const client::Watches& watches, Step step) {
  std::list<Wait> one(1);
  Wait& wait = one.front();
  wait.step = std::move(step);
  wait.place = one.begin();
  const std::scoped_lock lock(mutex_);  // the thread takes it before it looks at any event
  try {
    for (const pollfd& watch : watches) {
      const int copy = wait.copies.emplace_back(duplicate(watch.fd)).get();
      epoll_event event{.events = static_cast<std::uint32_t>(watch.events), .data = {.ptr = &wait}};
      check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, copy, &event), "watch a descriptor");
    }
  } catch (const SandboxError&) {
    retire(wait);
    arrivals_.splice(arrivals_.end(), one);  // an event may point to it already
    throw;
  }
  arrivals_.splice(arrivals_.end(), one);
  has_news_.set(true);
}

// Closing a copy would not take it out of the set.
void Watcher::retire(Wait& wait) {
  for (const Fd& copy : wait.copies) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, copy.get(), nullptr);
  wait.is_done = true;
}

void Watcher::run() {
  std::array<epoll_event, 64> events;
  for (;;) {
    const int count =
        retry([&] { return epoll_wait(epoll_.get(), events.data(), events.size(), -1); });
    // A new wait is tried at once, since its answer may have been read already.
    std::set<Wait*> due;
    {
      const std::scoped_lock lock(mutex_);
      if (is_stopping_) return;
      has_news_.set(false);
      for (Wait& wait : arrivals_) due.insert(&wait);
      waits_.splice(waits_.end(), arrivals_);
    }
    for (int at = 0; at < count; ++at) due.insert(static_cast<Wait*>(events.at(at).data.ptr));
    due.erase(nullptr);
    for (Wait* wait : due) {
      if (!wait->is_done && !wait->step()) continue;
      retire(*wait);
      waits_.erase(wait->place);
    }
  }
}

}  // namespace sandlock::node
