// One client's requests and events; see sandlock-protocol(7).
#pragma once

#include "supervisor/control/peer.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {

class Session {
 public:
  Session(Sandbox& sandbox, Fd socket, protocol::FrameReader reader, pid_t client, bool owner,
          Callback on_activity);

  // Handles what has arrived, and sends whatever has become due.
  void update();
  // Treats the client as gone.
  void drop() { peer_.hang_up(); }
  [[nodiscard]] bool owner() const { return owner_; }
  [[nodiscard]] bool closed() const { return peer_.closed(); }
  [[nodiscard]] bool drained() const { return peer_.drained(); }
  [[nodiscard]] bool idle() const {
    return !owner_ && !command_ && replies_.empty() && !log_offset_;
  }

 private:
  // Gives the reply once there is one. It is asked again after each change.
  using Reply = std::function<std::optional<protocol::Frame>()>;
  using Request = protocol::Frame;

  Reply dispatch(Request& request);
  Reply spawn(Request& request);
  Reply attach(Request& request);
  Reply signal(Request& request);
  Reply terminate(Request& request);
  Reply logs(Request& request);
  Reply end(Request& request);
  Reply await_end();

  bool send_replies();
  void send_events();
  void follow(std::shared_ptr<Command> command);
  Command& command();
  Pty& pty();
  protocol::Frame next_log();

  Sandbox& sandbox_;
  Peer peer_;
  pid_t client_;
  bool owner_;
  std::deque<Reply> replies_;
  std::shared_ptr<Command> command_;
  bool bound_ = false;
  bool starting_ = false;  // later requests wait until the command has a pid
  bool told_exit_ = false;
  std::optional<std::uint64_t> log_offset_;  // set while it follows the log
};

}  // namespace sandlock::supervisor
