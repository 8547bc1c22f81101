// One control connection, shared by threads. All of the library's JSON stays behind it.
#pragma once

#include <deque>
#include <exception>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>

#include "client/launcher.hpp"
#include "client/waiting.hpp"
#include "protocol/spawn_request.hpp"
#include "sandlock/policy.hpp"
#include "sandlock/process.hpp"

namespace sandlock::protocol {
class Connection;
struct Frame;
}  // namespace sandlock::protocol

namespace sandlock::client {

// The answer to one request. Each kind of request fills in its own members.
struct Reply {
  std::string name;
  std::vector<std::string> warnings;
  std::vector<Fd> fds;
  Foreground foreground;
  std::string json;
};

// A channel follows one command or one sandbox to its end. It is settled when that end is known,
// or cannot be any more, and no termination is under way.
class Channel {
 public:
  struct Request;
  using Ticket = std::shared_ptr<Request>;

  explicit Channel(Fd socket);
  // Talks to a new supervisor, and reaps it.
  static std::unique_ptr<Channel> launch();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // These send a request and do not wait. If one of the first five is refused, the channel fails.
  Ticket create(const Policy& policy, const std::string& name);
  Ticket spawn(const protocol::SpawnRequest& request, std::span<const int> fds);
  void terminate(Duration grace);
  void follow_sandbox();
  void kill_sandbox(bool success, Duration grace);
  Ticket signal(int number, SignalTarget target);
  Ticket resize(TerminalSize size);
  Ticket ask(const char* type, std::span<const int> fds = {});

  // Waits, and throws a refusal. Nothing if a stop was requested first.
  std::optional<Reply> answer(const Ticket& ticket, const std::stop_token& stop = {});

  // Reads what has arrived, without waiting.
  bool settled();
  // Ready when `settled` may have changed.
  void watch(Watches& watches);

  // As of the last read.
  bool ended();
  bool terminating();
  pid_t pid();
  pid_t inner_pid();
  std::exception_ptr failure();
  // Once, when settled without a failure.
  Result take_result();

  [[nodiscard]] const SupervisorChild* supervisor() const { return supervisor_.get(); }
  [[nodiscard]] bool ours() const { return creator_.is_this_process(); }

 private:
  enum class Role : std::uint8_t { Plain, Vital, Termination };

  Ticket post(nlohmann::json body, Role role, std::span<const int> fds = {});
  void require_ours() const;
  void hang_up();
  void pump();
  void dispatch(protocol::Frame frame);
  void complete(const std::exception_ptr& error);

  Creator creator_;
  std::unique_ptr<SupervisorChild> supervisor_;
  std::unique_ptr<protocol::Connection> connection_;
  std::mutex send_mutex_;  // keeps `pending_` in the order of the wire

  std::mutex mutex_;
  std::deque<Ticket> pending_;
  size_t terminations_ = 0;
  pid_t pid_ = 0;
  pid_t inner_pid_ = 0;
  std::vector<std::string> warnings_;
  std::optional<Result> result_;
  std::exception_ptr failure_;
  std::exception_ptr closed_;  // why nothing more can be read
  Flag settled_;
};

}  // namespace sandlock::client
