// The control socket and its clients.
#pragma once

#include <list>

#include "supervisor/control/session.hpp"

namespace sandlock::supervisor {

class Server {
 public:
  explicit Server(Sandbox& sandbox);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // The sandbox ends with this connection, or with the process that made it.
  void add_owner(Fd socket, protocol::FrameReader reader);
  // Runs the loop until the sandbox has ended and its clients have been told.
  void serve();

 private:
  using Sessions = std::list<std::optional<Session>>;

  void listen();
  void accept_one();
  Sessions::iterator add(Fd socket, protocol::FrameReader reader, pid_t client, bool owner);
  void update(Sessions::iterator session);
  void update_all();

  Sandbox& sandbox_;
  Watch listener_;
  Timer retry_;
  Sessions sessions_;
  Watch owner_exit_;
};

}  // namespace sandlock::supervisor
