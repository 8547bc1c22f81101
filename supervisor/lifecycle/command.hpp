// One command of a sandbox, from its launch until nothing of it is left.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "broker/core/denials.hpp"
#include "protocol/spawn_request.hpp"
#include "sandlock/outcome.hpp"
#include "supervisor/lifecycle/init_process.hpp"
#include "supervisor/lifecycle/teardown.hpp"
#include "supervisor/loop/streams.hpp"
#include "supervisor/terminal/foreground.hpp"
#include "supervisor/terminal/pty.hpp"

namespace sandlock::supervisor {

class Sandbox;

class Command {
 public:
  // `fds` are the request's descriptors. `caller` is the process that asked.
  Command(Sandbox& sandbox, protocol::SpawnRequest request, std::vector<Fd> fds, pid_t caller);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  [[nodiscard]] const protocol::SpawnRequest& request() const { return request_; }
  // 0 until it is forked, and if it could not be executed.
  [[nodiscard]] pid_t pid() const { return failure_ ? 0 : pid_; }
  // As the sandbox sees it.
  [[nodiscard]] pid_t inner_pid() const { return failure_ ? 0 : inner_pid_; }
  [[nodiscard]] pid_t keeper() const { return keeper_; }
  // Executed, parked or failed.
  [[nodiscard]] bool started() const { return started_; }
  [[nodiscard]] bool parked() const { return request_.parked; }
  [[nodiscard]] bool running() const { return !wait_status_ && !failure_ && !empty_; }
  // Set once it has ended and its output is complete.
  [[nodiscard]] const std::optional<Outcome>& outcome() const { return outcome_; }
  [[nodiscard]] bool empty() const { return empty_; }
  // Whether some of its tree has long outlived SIGKILL.
  [[nodiscard]] bool stuck() const { return stuck_ && !empty_; }
  [[nodiscard]] std::optional<Clock::time_point> deadline() const;
  // Null unless it has one now.
  [[nodiscard]] Pty* pty() const { return outcome_ ? nullptr : pty_.get(); }
  [[nodiscard]] TerminalLoan* loan() const { return loan_.get(); }
  [[nodiscard]] const Capture& capture(int stream) const { return captures_.at(stream); }
  // For the connection that asked for a PTY: its output, and its master.
  std::vector<Fd> take_owner_fds() { return std::move(owner_fds_); }

  // Its descendants, daemonised ones too, and itself. For the main command, the whole sandbox.
  [[nodiscard]] ProcessList members() const;
  void signal_group(int signal);
  // If `signal` stops the command, a client asked for that; it is not the terminal's job control.
  void expect_stop(int signal);
  void signal_by_request(int signal);
  void signal_foreground(int signal);
  void unpark();
  void cancel_deadline() { deadline_.cancel(); }
  void terminate(ExitReason cause, std::optional<std::chrono::milliseconds> grace = {});

  // For the sandbox, as it ends.
  void set_cause(ExitReason cause);
  // With init dead, the supervisor has reaped `pid` itself.
  void reaped_here(pid_t pid, int wait_status);
  // Reads the reports that are waiting.
  void catch_up();
  [[nodiscard]] Outcome describe() const;
  void publish(Outcome outcome);

 private:
  std::array<Fd, 3> open_streams(std::vector<Fd>& fds);
  confine::SessionKind choose_session(pid_t caller);
  void on_report(const confine::Report& report, pid_t sender);
  void let_execute();
  void start_clock();
  void on_executed();
  void on_stopped(int signal);
  void on_ended(bool alone);
  void on_channel_closed();
  [[nodiscard]] std::string describe_failure(const confine::Report& report) const;

  Sandbox& sandbox_;
  protocol::SpawnRequest request_;
  std::string cwd_;
  plan::Program program_;
  bool direct_ = false;
  Watch channel_;

  std::unique_ptr<Pty> pty_;
  std::vector<Fd> owner_fds_;
  std::unique_ptr<TerminalLoan> loan_;
  std::array<Capture, 3> captures_;
  std::list<Collector> collectors_;
  std::optional<Feeder> feeder_;

  pid_t pid_ = 0;
  pid_t inner_pid_ = 0;
  pid_t keeper_ = 0;
  bool started_ = false;
  bool empty_ = false;
  bool stuck_ = false;
  Clock::time_point stop_expected_until_;
  std::vector<int> early_signals_;
  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> ended_;
  std::optional<confine::Report> failure_;
  std::optional<confine::Report> wait_status_;
  std::optional<ExitReason> cause_;
  std::optional<std::chrono::milliseconds> early_grace_;  // asked to end before it was forked
  std::optional<Outcome> outcome_;
  broker::DenialLog::Mark first_denials_;
  Timer deadline_;
  Teardown teardown_;
};

}  // namespace sandlock::supervisor
