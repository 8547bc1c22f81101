#include "broker/net/redirector.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>

namespace sandlock::broker {
namespace {

using namespace std::chrono_literals;

// For a handshake, and for the proxy to take one more. The broker answers no other call meanwhile.
constexpr int kLongestWaitMs = 1000;
constexpr auto kDeadFor = 10s;
constexpr int kSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

bool is_unconnected(const Socket& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  checked(getsockopt(socket.fd.get(), IPPROTO_TCP, TCP_INFO, &info, &size));
  return info.tcpi_state == TCP_CLOSE;
}

// An error that comes at once lets the client try the host's next address.
Fd dial(const Address& server) {
  Fd made(checked(socket(server.family(), kSocketType, 0)));
  const auto attempt = [&] {
    return connect(made.get(), server.get(), server.size) == 0 ? 0 : errno;
  };
  int error = attempt();
  if (error == EINPROGRESS) error = attempt();
  if (error != 0 && error != EALREADY) throw CallError{error};
  return made;
}

Fd accept_next(int listener) {
  return Fd(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

// Anybody on this host can connect to the listener, and must get no further.
Fd accept_from(int listener, const Endpoint& client) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(kLongestWaitMs);
  while (std::chrono::steady_clock::now() < deadline) {
    pollfd arrival{listener, POLLIN, 0};
    poll(&arrival, 1, kLongestWaitMs);
    Fd accepted = accept_next(listener);
    Address peer{.size = sizeof(sockaddr_storage)};
    if (getpeername(accepted.get(), reinterpret_cast<sockaddr*>(&peer.storage), &peer.size) == 0 &&
        peer.endpoint() == client) {
      return accepted;
    }
  }
  throw CallError{ETIMEDOUT};
}

}  // namespace

const Fd& Redirector::listener_for(const IpAddress& loopback) {
  Fd& listener = listeners_[loopback];
  if (!listener) listener = open_on_loopback(SOCK_STREAM, loopback);
  return listener;
}

// The client's connect succeeds before the server's does, so on a network that drops IPv6 it would
// never turn to IPv4. Until IPv6 has worked once, the broker therefore waits to see.
void Redirector::require_working_ipv6(const Fd& to_server, const IpAddress& address) {
  if (has_ipv6_worked_) return;
  const bool is_in_doubt = std::chrono::steady_clock::now() >= ipv6_is_dead_until_;
  pollfd state{to_server.get(), POLLOUT, 0};
  if (poll(&state, 1, is_in_doubt ? kLongestWaitMs : 0) == 1 && state.revents == POLLOUT) {
    has_ipv6_worked_ = !address.is_loopback();
    return;
  }
  if (is_in_doubt) ipv6_is_dead_until_ = std::chrono::steady_clock::now() + kDeadFor;
  throw CallError{ETIMEDOUT};
}

Destination Redirector::redirect(const Socket& socket, const Address& server,
                                 Redirected connection) {
  const protocol::proxy::Handover handover{connection.peer.ip.text(), connection.peer.port,
                                           connection.is_gateway};
  // A program may call connect again to learn how it went.
  const bool is_new = is_unconnected(socket);
  const Fd to_judge = is_new ? judge_.open_line(std::move(connection)) : Fd();
  pollfd proxy{control_, POLLOUT, 0};
  if (is_new && (!to_judge || poll(&proxy, 1, kLongestWaitMs) != 1 || proxy.revents != POLLOUT)) {
    throw CallError{ECONNREFUSED};
  }
  const Fd to_server = is_new ? dial(server) : Fd();
  if (is_new && !server.endpoint().ip.is_v4())
    require_working_ipv6(to_server, server.endpoint().ip);
  const int listener = listener_for(server.endpoint().ip.loopback()).get();
  const Address ours = Address::inet(socket.domain, Address::of(listener).endpoint());
  if (!is_new) return {ours};

  for (int left = SOMAXCONN; left > 0 && accept_next(listener);) --left;
  if (const int error = try_connect(socket, ours); error != 0 && error != EINPROGRESS) {
    throw CallError{error};
  }
  const Fd to_client = accept_from(listener, Address::of(socket.fd.get()).endpoint());
  const std::array fds{to_client.get(), to_server.get(), to_judge.get()};
  if (send_with_fds(control_, protocol::proxy::encode(handover), fds, MSG_DONTWAIT) < 0) {
    throw CallError{ECONNREFUSED};
  }
  return {.address = ours, .is_under_way = true};
}

}  // namespace sandlock::broker
