// One client's requests and events; see sandlock-protocol(7).
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "supervisor/control/approver.hpp"
#include "supervisor/control/log_follower.hpp"
#include "supervisor/control/peer.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {

class Session {
 public:
  Session(Sandbox& sandbox, Fd socket, protocol::FrameReader reader, pid_t client, bool owner,
          Callback on_activity);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Handles what has arrived, and sends whatever has become due.
  void update();
  // Treats the client as gone.
  void drop() { peer_.hang_up(); }

  [[nodiscard]] bool owner() const { return owner_; }
  [[nodiscard]] bool closed() const { return peer_.closed(); }
  [[nodiscard]] bool drained() const { return peer_.drained() && pending_.empty(); }
  [[nodiscard]] bool idle() const {
    return !owner_ && !command_ && pending_.empty() && !follows() && !told_state_ && !hold_ &&
           !postponed_;
  }

 private:
  // Gives the reply once there is one. It is asked again after each change.
  using Poll = std::function<std::optional<protocol::Encoded>()>;
  struct Pending {
    Poll poll;
    protocol::RequestId id;
    bool is_barrier = false;  // later requests are not read until this one is answered
  };

  // One for each request. What they throw becomes its reply.
  Pending handle(protocol::request::Create& request, Incoming& incoming);
  Pending handle(protocol::request::Release& request, Incoming& incoming);
  Pending handle(protocol::request::Spawn& request, Incoming& incoming);
  Pending handle(protocol::request::Start& request, Incoming& incoming);
  Pending handle(protocol::request::Attach& request, Incoming& incoming);
  Pending handle(protocol::request::Resize& request, Incoming& incoming);
  Pending handle(protocol::request::Foreground& request, Incoming& incoming);
  Pending handle(protocol::request::Signal& request, Incoming& incoming);
  Pending handle(protocol::request::Pause& request, Incoming& incoming);
  Pending handle(protocol::request::Resume& request, Incoming& incoming);
  Pending handle(protocol::request::Terminate& request, Incoming& incoming);
  Pending handle(protocol::request::Keep& request, Incoming& incoming);
  Pending handle(protocol::request::Discard& request, Incoming& incoming);
  Pending handle(protocol::request::Status& request, Incoming& incoming);
  Pending handle(protocol::request::Inspect& request, Incoming& incoming);
  Pending handle(protocol::request::Stats& request, Incoming& incoming);
  Pending handle(protocol::request::Publish& request, Incoming& incoming);
  Pending handle(protocol::request::Dial& request, Incoming& incoming);
  Pending handle(protocol::request::Logs& request, Incoming& incoming);
  Pending handle(protocol::request::Subscribe& request, Incoming& incoming);
  Pending handle(protocol::request::Wait& request, Incoming& incoming);
  Pending handle(protocol::request::Kill& request, Incoming& incoming);
  Pending handle(protocol::request::Allow& request, Incoming& incoming);
  Pending handle(protocol::request::Revoke& request, Incoming& incoming);
  Pending handle(protocol::request::SetNetwork& request, Incoming& incoming);
  Pending handle(protocol::request::Approve& request, Incoming& incoming);
  Pending handle(protocol::request::Answer& request, Incoming& incoming);
  Pending handle(protocol::request::Events& request, Incoming& incoming);
  Pending handle(protocol::request::Hold& request, Incoming& incoming);
  Pending handle(protocol::request::LetGo& request, Incoming& incoming);

  static Pending at_once(const Incoming& incoming, const protocol::Reply& reply = {});
  // `work` and the encoding of its result are done off the loop.
  Pending later(const Incoming& incoming, std::function<protocol::Reply()> work);
  // Says ok once what `action` has left to the worker is done.
  Pending after(const Incoming& incoming, const Callback& action);

  Pending dispatch(Incoming& incoming);
  void start_command(PreparedCommand prepared, std::vector<Fd> fds);
  bool send_reply();
  void send_events();
  void send_log();
  void send_audit();
  [[nodiscard]] bool follows() const { return follower_ || approver_ || next_event_; }
  [[nodiscard]] broker::Actor actor() const;
  Command& command();
  Pty& pty();

  Sandbox& sandbox_;
  Peer peer_;
  pid_t client_;
  bool owner_;
  std::list<Pending> pending_;
  Sandbox::Frozen hold_;
  std::optional<Incoming> postponed_;  // until nobody holds the sandbox

  // How far the client has been told of the command that it follows.
  enum class Told : std::uint8_t { Nothing, Started, Exited };
  std::shared_ptr<Command> command_;
  Told told_ = Told::Nothing;
  bool bound_ = false;

  std::optional<LogFollower> follower_;
  std::optional<Approver> approver_;
  std::optional<std::uint64_t> next_event_;  // set while it follows them
  std::optional<std::string> told_state_;    // set once it has subscribed
};

}  // namespace sandlock::supervisor
