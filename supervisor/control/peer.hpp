// The supervisor's end of one control connection. It never blocks.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <variant>

#include "protocol/codec.hpp"
#include "supervisor/loop/worker.hpp"

namespace sandlock::supervisor {

struct Incoming {
  // An error if the frame was sound but the request in it was not.
  std::variant<protocol::Request, protocol::reply::Error> body;
  protocol::RequestId id;
  std::vector<Fd> fds;
  bool large = false;  // work that grows with it does not belong on the loop
};

class Peer {
 public:
  // `on_activity` is called when input arrives, output drains or the connection closes. `worker`
  // decodes the large frames.
  Peer(Loop& loop, Worker& worker, Fd socket, protocol::FrameReader reader, Callback on_activity);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  // After a malformed frame, this answers with an error and hangs up.
  std::optional<Incoming> receive();
  void send(protocol::Encoded frame);
  // Says why, and hangs up.
  void fail(const protocol::reply::Error& error);
  void hang_up();
  // Hangs up on a client that sends on and on while its requests have to wait.
  void limit_backlog();

  // The client will send nothing more, though it may still be reading.
  [[nodiscard]] bool finished() const { return closed() || (at_end_ && !decoding_); }
  [[nodiscard]] bool closed() const { return !socket_; }
  [[nodiscard]] bool drained() const { return outbox_.empty(); }

 private:
  // The reader, while the next frame is taken from it.
  struct Decoding {
    protocol::FrameReader reader;
    std::optional<Incoming> request;
    std::optional<protocol::reply::Error> malformed;
    bool done = false;  // the loop's alone

    void run();
  };

  void listen();
  void fill();
  void flush();

  Worker& worker_;
  Watch socket_;
  protocol::FrameReader reader_;
  std::shared_ptr<Decoding> decoding_;
  std::shared_ptr<Callback> on_activity_;  // a job that outlives us finds it gone
  std::deque<protocol::Encoded> outbox_;
  size_t unread_ = 0;
  bool at_end_ = false;
};

}  // namespace sandlock::supervisor
