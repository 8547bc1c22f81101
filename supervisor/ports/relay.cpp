#include "supervisor/ports/relay.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace sandlock::supervisor {

Relay::Relay(Loop& loop, Fd one, Fd other, Callback on_end)
    : sides_{{{Watch(loop, std::move(one))}, {Watch(loop, std::move(other))}}},
      on_end_(std::move(on_end)) {
  for (const size_t at : {0, 1}) {
    Side& side = sides_.at(at);
    const int on = 1;
    setsockopt(side.socket.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    side.socket.on_readable([this, &side, at] { pass_on(side, sides_.at(1 - at)); });
  }
}

void Relay::pass_on(Side& from, Side& to) {
  const bool was_waiting = !from.unsent.empty();
  ssize_t size = 0;
  if (!was_waiting) {
    std::array<char, 64U << 10U> bytes;
    size = recv(from.socket.fd(), bytes.data(), bytes.size(), 0);
    if (size > 0) from.unsent.assign(bytes.data(), size);
    from.has_ended = size == 0;
  }
  if (!from.unsent.empty()) {
    size = send(to.socket.fd(), from.unsent.data(), from.unsent.size(), MSG_NOSIGNAL);
    if (size > 0) from.unsent.erase(0, size);
  }
  if ((size < 0 && errno != EAGAIN) || (from.has_ended && to.has_ended)) {
    return std::exchange(on_end_, nullptr)();
  }
  if (from.has_ended) {
    from.socket.on_readable(nullptr);
    shutdown(to.socket.fd(), SHUT_WR);
  } else if (const bool waits = !from.unsent.empty(); waits != was_waiting) {
    const Callback again = [this, &from, &to] { pass_on(from, to); };
    from.socket.on_readable(waits ? nullptr : again);
    to.socket.on_writable(waits ? again : nullptr);
  }
}

}  // namespace sandlock::supervisor
