#include "e2b/http/listener.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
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
size_t client_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min<size_t>(kMostClients, files.rlim_cur / 4);
}

// Closing with unread input resets the connection, and the client would lose our answer.
void linger(int socket) {
  shutdown(socket, SHUT_WR);
  const Deadline deadline = Clock::now() + kRequestPatience;
  while (Clock::now() < deadline && wait_for(socket, POLLIN, deadline)) {
    // With MSG_TRUNC, TCP discards the bytes.
    if (recv(socket, nullptr, 1U << 20U, MSG_TRUNC) <= 0) return;
  }
}

}  // namespace

Listener::Listener(std::uint16_t port)
    : socket_(
          check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket")),
      most_clients_(client_limit()) {
  switch_on(socket_.get(), SOL_SOCKET, SO_REUSEADDR);
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket_.get(), generic, size) != 0 || listen(socket_.get(), SOMAXCONN) != 0 ||
      getsockname(socket_.get(), generic, &size) != 0) {
    const int error = errno;
    fail(cat("listen on 127.0.0.1:", port, " (--port 0 picks a free port)"), error);
  }
  port_ = ntohs(address.sin_port);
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
  const auto client = clients_.insert(clients_.end(), Client{.peer = {std::move(socket)}});
  try {
    std::thread(&Listener::converse, this, client).detach();
  } catch (const std::system_error&) {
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
        linger(peer.socket.get());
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
