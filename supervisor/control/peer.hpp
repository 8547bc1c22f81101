// The supervisor's end of one control connection. It never blocks.
#pragma once

#include <deque>

#include "protocol/frame.hpp"
#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

class Peer {
 public:
  // `on_activity` is called when input arrives, output drains or the connection closes.
  Peer(Loop& loop, Fd socket, protocol::FrameReader reader, Callback on_activity);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  // After a malformed frame, this answers with an error and hangs up.
  std::optional<protocol::Frame> receive();
  void send(protocol::Frame frame);
  void hang_up();
  // Hangs up on a client that sends on and on while its requests have to wait.
  void limit_backlog();

  // The client will send nothing more, though it may still be reading.
  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] bool closed() const { return !socket_; }
  [[nodiscard]] bool drained() const { return outbox_.empty(); }

 private:
  struct Outgoing {
    std::string bytes;
    std::vector<Fd> fds;
  };

  void fill();
  void flush();

  Watch socket_;
  protocol::FrameReader reader_;
  Callback on_activity_;
  std::deque<Outgoing> outbox_;
  size_t unread_ = 0;
  bool finished_ = false;
};

}  // namespace sandlock::supervisor
