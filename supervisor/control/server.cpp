#include "supervisor/control/server.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

// Past this, each new client pushes out the one that has been idle longest.
constexpr size_t kCrowd = 2048;

}  // namespace

Server::Server(Sandbox& sandbox)
    : sandbox_(sandbox),
      listener_(sandbox.loop(), sandbox.registration().listen()),
      retry_(sandbox.loop()) {
  sandbox.on_change([this] { update_all(); });
  sandbox.on_socket_lost([this] {
    listener_ = Watch(sandbox_.loop(), sandbox_.registration().listen());
    listen();
  });
  listen();
}

void Server::listen() {
  listener_.on_readable([this] { accept_one(); });
}

void Server::accept_one() {
  Fd socket(accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  const bool starved = !socket && errno != EAGAIN && errno != ECONNABORTED;
  if (starved || sessions_.size() >= kCrowd) {
    const auto idle =
        std::ranges::find_if(sessions_, [](const auto& each) { return each->idle(); });
    if (idle != sessions_.end()) {
      sessions_.erase(idle);
    } else if (starved) {
      listener_.on_readable(nullptr);
      retry_.start(100ms, [this] { listen(); });
    }
  }
  // Our own pid would mean that the broker connected for the workload.
  const ucred peer = peer_of(socket.get());
  if (peer.uid == geteuid() && peer.pid != getpid()) add(std::move(socket), {}, peer.pid, false);
}

Server::Sessions::iterator Server::add(Fd socket, protocol::FrameReader reader, pid_t client,
                                       bool owner) {
  const auto slot = sessions_.emplace(sessions_.end());
  try {
    slot->emplace(sandbox_, std::move(socket), std::move(reader), client, owner,
                  [this, slot] { update(slot); });
  } catch (const Error&) {
    sessions_.erase(slot);
    if (owner) throw;
  }
  return slot;
}

void Server::add_owner(Fd socket, protocol::FrameReader reader) {
  const pid_t owner = peer_of(socket.get()).pid;
  const auto session = add(std::move(socket), std::move(reader), owner, /*owner=*/true);
  // A host that forks leaves copies of the connection in its children.
  if (Fd handle = open_pidfd(owner)) {
    owner_exit_ = Watch(sandbox_.loop(), std::move(handle));
    owner_exit_.on_readable([this] {
      owner_exit_.release();
      for (auto& each : sessions_) {
        if (each->owner()) each->drop();
      }
      update_all();
    });
  }
  update(session);
}

void Server::update(Sessions::iterator session) {
  (*session)->update();
  if ((*session)->closed()) sessions_.erase(session);
}

void Server::update_all() {
  for (auto at = sessions_.begin(); at != sessions_.end();) update(at++);
}

void Server::serve() {
  Loop& loop = sandbox_.loop();
  while (!sandbox_.ended()) {
    try {
      loop.step();
    } catch (const std::exception& error) {
      sandbox_.end(ExitReason::Killed, 0ms, error.what());
    }
  }
  listener_.release();
  retry_.cancel();
  update_all();
  // The last replies get a while to be read.
  const auto unsent = [](const auto& each) { return !each->drained(); };
  if (std::ranges::none_of(sessions_, unsent)) return;
  retry_.start(sandbox_.detached() ? 5s : 1min, [] {});
  while (retry_.pending() && std::ranges::any_of(sessions_, unsent)) loop.step();
}

}  // namespace sandlock::supervisor
