#include "broker/net/callers.hpp"

#include <poll.h>

#include "broker/core/routes.hpp"
#include "broker/net/message.hpp"
#include "broker/net/waiting.hpp"

namespace sandlock::broker {
namespace {

constexpr size_t kMostExpected = 1U << 16U;
constexpr int kMostStrangersAtOnce = 64;

}  // namespace

void Callers::expect(const Socket& socket, std::uint16_t real_port) {
  const Endpoint caller = Address::of(socket.fd.get()).endpoint();
  const std::lock_guard lock(mutex_);
  if (expected_.size() == kMostExpected) expected_.erase(expected_.begin());
  expected_.emplace(caller, real_port);
}

int Callers::connect(const Socket& socket, const Address& address) {
  const std::lock_guard lock(turn_);
  const int error = try_connect(socket, address);
  if (error == EINPROGRESS) expect(socket, address.endpoint().port);
  return error;
}

// Nothing if no caller waits. The listener may block, but nobody else takes from it meanwhile.
std::optional<Verdict> Callers::try_accept(const Call& call, const Socket& listener, int flags) {
  const std::lock_guard turn(turn_);
  for (int strangers = 0; strangers < kMostStrangersAtOnce; ++strangers) {
    if (pollfd state{listener.fd.get(), POLLIN, 0}; poll(&state, 1, 0) != 1) break;
    Address caller{.size = sizeof(sockaddr_storage)};
    const Fd accepted =
        checked_fd(Fd(accept4(listener.fd.get(), reinterpret_cast<sockaddr*>(&caller.storage),
                              &caller.size, flags | SOCK_CLOEXEC)));
    std::unique_lock lock(mutex_);
    const bool is_expected =
        expected_.erase({caller.endpoint(), Address::of(accepted.get()).endpoint().port}) > 0;
    lock.unlock();
    if (is_expected) {
      write_address(call, caller, call.argument(1), call.argument(2));
      return Verdict::value(call.give_fd(accepted.get(), (flags & SOCK_CLOEXEC) != 0));
    }
    const linger reset{1, 0};
    setsockopt(accepted.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }
  return std::nullopt;
}

Verdict Callers::accept(const Call& call, Socket listener, int flags) {
  if (const auto verdict = try_accept(call, listener, flags)) return *verdict;
  if (!listener.blocking()) return Verdict::error(EAGAIN);
  return answer_later(
      call, [this, flags, held = std::make_shared<Socket>(std::move(listener))](const Call& later) {
        const Socket socket = std::move(*held);  // so that it closes before the answer
        for (SocketWait wait(later, socket.fd.get(), SO_RCVTIMEO);;) {
          if (const int stop = wait.pause(POLLIN, EAGAIN)) return Verdict::error(stop);
          if (const auto verdict = try_accept(later, socket, flags)) return *verdict;
        }
      });
}

}  // namespace sandlock::broker
