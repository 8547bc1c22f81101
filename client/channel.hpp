// One control connection, shared by threads.
#pragma once

#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "client/launcher.hpp"
#include "client/waiting.hpp"
#include "protocol/connection.hpp"
#include "protocol/stall_watch.hpp"
#include "sandlock/process.hpp"

namespace sandlock::client {

// A channel follows one command or one sandbox to its end. It is settled when that end is known,
// or cannot be any more, and no termination is under way.
class Channel {
 public:
  struct Pending;
  using Ticket = std::shared_ptr<Pending>;

  // To a supervisor that is running already.
  explicit Channel(Fd socket);
  // Talks to a new supervisor, and reaps it.
  static std::unique_ptr<Channel> launch();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Does not wait. If a create, spawn, terminate, wait or kill is refused, the channel fails.
  Ticket post(const protocol::Request& request, std::span<const int> fds = {});
  // Waits, and throws a refusal. Nothing if a stop was requested first.
  std::optional<protocol::Message> answer(const Ticket& ticket, const std::stop_token& stop = {});
  protocol::Message ask(const protocol::Request& request) { return *answer(post(request)); }

  // Whether `answer` would not wait. This and `settled` read what has arrived.
  bool has_answer(const Ticket& ticket);
  bool settled();
  // Ready when `settled` may have changed.
  void watch(Watches& watches);

  // Ends what the connection owns, and fails every request that is open.
  void hang_up();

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

  static Role role_of(const protocol::Request& request);
  void note_deadline(const protocol::Request& request);
  void require_ours() const;
  void pump();
  void give_up();
  void dispatch(protocol::Message message);
  void complete(std::uint64_t id, const std::exception_ptr& error);

  Creator creator_;
  std::unique_ptr<SupervisorChild> supervisor_;
  protocol::Connection connection_;
  pid_t supervisor_pid_;
  std::mutex send_mutex_;

  std::mutex mutex_;
  std::map<std::uint64_t, Ticket> pending_;
  size_t terminations_ = 0;
  protocol::StallWatch stall_;
  Duration parked_timeout_;  // it counts from `start`
  pid_t pid_ = 0;
  pid_t inner_pid_ = 0;
  std::vector<std::string> warnings_;
  std::optional<Result> result_;
  std::exception_ptr failure_;
  std::exception_ptr closed_;  // why nothing more can be read
  Flag settled_;
};

}  // namespace sandlock::client
