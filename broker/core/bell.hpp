// How the broker's threads wake the supervisor's loop, which they may outlive.
#pragma once

#include <sys/eventfd.h>

#include <mutex>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace sandlock::broker {

// Safe from any thread. It is silent until somebody listens.
class Bell {
 public:
  // An eventfd.
  Fd listen() {
    const std::lock_guard lock(mutex_);
    if (!event_) event_.reset(check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
    return duplicate(event_.get());
  }
  void ring() const {
    const std::lock_guard lock(mutex_);
    if (event_) eventfd_write(event_.get(), 1);
  }

 private:
  mutable std::mutex mutex_;
  Fd event_;
};

}  // namespace sandlock::broker
