#include "e2b/http/listener.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock::e2b {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostClients = 4096;
constexpr auto kIdlePatience = 10min;

void switch_on(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

// Connections may take only so many descriptors that sandboxes and commands still get theirs.
size_t client_limit(bool has_tls) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min<size_t>(kMostClients, files.rlim_cur / 4 / (has_tls ? 3 : 1));
}

Endpoint endpoint_of(int socket, decltype(&getsockname) ask) {
  sockaddr_in6 six{};
  socklen_t size = sizeof six;
  if (ask(socket, reinterpret_cast<sockaddr*>(&six), &size) != 0) return {};
  if (six.sin6_family == AF_INET6)
    return {IpAddress::from_v6(&six.sin6_addr), ntohs(six.sin6_port)};
  sockaddr_in four{};
  std::memcpy(&four, &six, sizeof four);
  return {IpAddress::from_v4(&four.sin_addr), ntohs(four.sin_port)};
}

bool bind_to(int socket, const Endpoint& place) {
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(place.port)};
  std::memcpy(&six.sin6_addr, place.ip.bytes.data(), sizeof six.sin6_addr);
  if (!place.ip.is_v4()) return bind(socket, reinterpret_cast<sockaddr*>(&six), sizeof six) == 0;
  sockaddr_in four{.sin_family = AF_INET, .sin_port = six.sin6_port};
  std::memcpy(&four.sin_addr, place.ip.bytes.data() + place.ip.bytes.size() - sizeof four.sin_addr,
              sizeof four.sin_addr);
  return bind(socket, reinterpret_cast<sockaddr*>(&four), sizeof four) == 0;
}

}  // namespace

Listener::Listener(const Endpoint& address, std::optional<Tls> tls)
    : socket_(check(socket(address.ip.is_v4() ? AF_INET : AF_INET6,
                           SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                    "create a socket")),
      tls_(std::move(tls)),
      most_clients_(client_limit(tls_.has_value())) {
  switch_on(socket_.get(), SOL_SOCKET, SO_REUSEADDR);
  if (!bind_to(socket_.get(), address) || listen(socket_.get(), SOMAXCONN) != 0) {
    const int error = errno;
    fail(cat("listen on ", address.text(),
             error == EADDRNOTAVAIL ? "" : " (--port 0 picks a free port)"),
         error);
  }
  address_ = endpoint_of(socket_.get(), getsockname);
}

void Listener::run(Handler handler, int stop) {
  handler_ = std::move(handler);
  std::array<pollfd, 2> fds{{{stop, POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
  while (wait_for(fds) && fds[0].revents == 0) {
    if (Fd client{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      admit(std::move(client));
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
      wait_for(stop, POLLIN, Clock::now() + 50ms);  // out of descriptors or memory, for now
    }
  }
  socket_.reset();
}

void Listener::admit(Fd socket) {
  switch_on(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  const std::scoped_lock lock(mutex_);
  if (clients_.size() >= most_clients_) {
    // Idle and anonymous connections give way, so that they cannot lock anybody out.
    const auto victim = std::ranges::find(clients_, false, &Client::vouched);
    if (victim == clients_.end()) return;
    shutdown(victim->peer.socket.get(), SHUT_RDWR);
    victim->evicted = true;
    evicted_.splice(evicted_.end(), clients_, victim);
  }
  const auto client = clients_.emplace(clients_.end());
  try {
    client->peer.address = endpoint_of(socket.get(), getpeername).ip.text();
    client->peer.socket = tls_ ? tls_->unwrap(std::move(socket)) : std::move(socket);
    std::thread(&Listener::converse, this, client).detach();
  } catch (const std::exception&) {
    clients_.erase(client);
  }
}

void Listener::set_vouched(Place client, bool vouched) {
  const std::scoped_lock lock(mutex_);
  if (client->evicted) throw Hangup();
  if (client->vouched) clients_.splice(clients_.end(), clients_, client);
  client->vouched = vouched;
}

void Listener::converse(Place client) {
  Peer& peer = client->peer;
  try {
    while (!peer.received.empty() ||
           wait_for(peer.socket.get(), POLLIN, Clock::now() + kIdlePatience)) {
      char first = 0;
      if (peer.received.empty() && recv(peer.socket.get(), &first, 1, MSG_PEEK) <= 0) break;
      Exchange exchange(peer);
      handler_(exchange, [&] { set_vouched(client, true); });
      set_vouched(client, false);
      if (!exchange.reusable()) {
        linger(peer.socket.get(), kRequestPatience);
        break;
      }
      peer.received.shrink_to_fit();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): closing is the answer
  }
  const std::scoped_lock lock(mutex_);
  (client->evicted ? evicted_ : clients_).erase(client);
}

}  // namespace sandlock::e2b
