#include "broker/net/waiting.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/uapi.hpp"

namespace sandlock::broker {
namespace {

using namespace std::chrono_literals;

constexpr int kSliceMs = 20;

}  // namespace

SocketWait::SocketWait(const Call& call, int socket, int timeout_option)
    : call_(call), socket_(socket) {
  timeval limit{};
  socklen_t size = sizeof limit;
  getsockopt(socket, SOL_SOCKET, timeout_option, &limit, &size);
  if ((limit.tv_sec != 0 || limit.tv_usec != 0) && limit.tv_sec < INT32_MAX) {
    deadline_ = std::chrono::steady_clock::now() + limit.tv_sec * 1s + limit.tv_usec * 1us;
  }
}

int SocketWait::interruption() {
  const std::string status = call_.status();
  const auto mask = [&](const char* key) {
    return to_number<std::uint64_t>(proc_field(status, key), 16).value_or(0);
  };
  const bool shared = (mask("ShdPnd") & ~mask("SigBlk")) != 0;
  if ((mask("SigPnd") & ~mask("SigBlk")) != 0 || (shared && proc_field(status, "Threads") == "1")) {
    return deadline_ ? EINTR : ERESTARTSYS;
  }
  // Any other thread would have taken it by the second look.
  return std::exchange(signal_seen_, shared) && shared ? EINTR : 0;
}

int SocketWait::pause(short events, int timed_out) {
  pollfd state{events == 0 ? -1 : socket_, events, 0};
  const bool ready = poll(&state, 1, events == 0 ? 2 : kSliceMs) > 0;
  if (!call_.waiting()) return EINTR;
  if (deadline_ && std::chrono::steady_clock::now() >= *deadline_) return timed_out;
  return ready ? 0 : interruption();
}

}  // namespace sandlock::broker
