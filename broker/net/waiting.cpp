#include "broker/net/waiting.hpp"

#include <poll.h>
#include <sys/socket.h>

namespace sandlock::broker {

using namespace std::chrono_literals;

SocketWait::SocketWait(const Call& call, int socket, int timeout_option)
    : call_(call), socket_(socket) {
  timeval limit{};
  socklen_t size = sizeof limit;
  getsockopt(socket, SOL_SOCKET, timeout_option, &limit, &size);
  if ((limit.tv_sec != 0 || limit.tv_usec != 0) && limit.tv_sec < INT32_MAX) {
    deadline_ = std::chrono::steady_clock::now() + limit.tv_sec * 1s + limit.tv_usec * 1us;
  }
}

int SocketWait::pause(short events, int timed_out) {
  pollfd state{events == 0 ? -1 : socket_, events, 0};
  const bool ready = poll(&state, 1, events == 0 ? 2 : SignalWatch::slice_ms()) > 0;
  if (!call_.waiting()) return EINTR;
  if (deadline_ && std::chrono::steady_clock::now() >= *deadline_) return timed_out;
  const int interruption = ready ? 0 : signals_.look(call_);
  return interruption != 0 && deadline_ ? EINTR : interruption;
}

}  // namespace sandlock::broker
