#include "e2b/wire/waiting.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <climits>

#include "base/error.hpp"

namespace sandlock::e2b {

bool wait_for(std::span<pollfd> fds, Deadline deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    const auto limit = static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
    const int ready = poll(fds.data(), fds.size(), deadline == kNever ? -1 : limit);
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) fail("wait for a descriptor");
    if (Clock::now() >= deadline) return false;
  }
}

bool wait_for(int fd, short events, Deadline deadline) {
  pollfd one{fd, events, 0};
  return wait_for({&one, 1}, deadline);
}

Bell::Bell() : fd_(check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an event descriptor")) {}

void Bell::ring() const {
  eventfd_write(fd(), 1);
}

void Bell::silence() const {
  eventfd_t rings = 0;
  eventfd_read(fd(), &rings);
}

}  // namespace sandlock::e2b
