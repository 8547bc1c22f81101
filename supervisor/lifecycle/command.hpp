// One command of a sandbox, from its launch until nothing of it is left.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/core/denials.hpp"
#include "sandlock/outcome.hpp"
#include "supervisor/lifecycle/command_streams.hpp"
#include "supervisor/lifecycle/init_process.hpp"
#include "supervisor/lifecycle/teardown.hpp"
#include "supervisor/terminal/foreground.hpp"

namespace sandlock::supervisor {

class Sandbox;

class Command : public std::enable_shared_from_this<Command> {
 public:
  // It only moves forwards, and may skip any step.
  enum class State : std::uint8_t {
    Launching,  // init has been asked for it
    Forked,     // it has a pid
    Parked,     // and waits before its exec
    Running,
    Exited,  // its own process has ended, or could not be executed; its tree may run on
    Empty,   // nothing of it is left
  };

  // `fds` are the request's descriptors. `caller` is the process that asked.
  Command(Sandbox& sandbox, PreparedCommand prepared, std::vector<Fd> fds, pid_t caller);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  [[nodiscard]] const protocol::SpawnRequest& request() const { return request_; }
  [[nodiscard]] const auto& argv() const { return argv_; }
  // 0 until it is forked, and if it could not be executed.
  [[nodiscard]] pid_t pid() const { return failure_ ? 0 : pid_; }
  // Whether or not it could.
  [[nodiscard]] pid_t first_pid() const { return pid_; }
  // 0 if it has none.
  [[nodiscard]] pid_t keeper() const { return keeper_; }
  // Its own limit, or the policy's if that is lower.
  [[nodiscard]] std::optional<std::chrono::milliseconds> max_cpu_time() const;
  // As the sandbox sees it.
  [[nodiscard]] pid_t inner_pid() const { return failure_ ? 0 : inner_pid_; }

  [[nodiscard]] bool started() const { return state_ >= State::Parked; }
  // Or about to be.
  [[nodiscard]] bool parked() const { return request_.parked && state_ <= State::Parked; }
  [[nodiscard]] bool running() const { return state_ < State::Exited; }
  [[nodiscard]] bool empty() const { return state_ == State::Empty; }
  // Set once it has ended and its output is complete.
  [[nodiscard]] const std::optional<Outcome>& outcome() const { return outcome_; }
  // What has long outlived SIGKILL.
  [[nodiscard]] const ProcessList& survivors() const { return survivors_; }
  [[nodiscard]] bool stuck() const { return !survivors_.empty() && !empty(); }
  [[nodiscard]] std::optional<Clock::time_point> deadline() const;

  CommandStreams& streams() { return streams_; }
  [[nodiscard]] const CommandStreams& streams() const { return streams_; }
  [[nodiscard]] TerminalLoan* loan() const { return loan_.get(); }

  // Its descendants, daemonised ones too, and itself. For the main command, the whole sandbox.
  // Any thread may call what this returns.
  [[nodiscard]] Lister lister() const;
  [[nodiscard]] bool uses_terminal(dev_t device) const {
    return std::ranges::count(devices_, device) > 0;
  }

  void signal_group(int signal);
  // If `signal` stops the command, a client asked for that; it is not the terminal's job control.
  void expect_stop(int signal);
  void signal_by_request(int signal);
  // Returns the work of signalling the terminal's foreground group, which takes a scan.
  Callback aim_at_foreground(const Pty& pty, int signal);
  void unpark();
  void cancel_deadline() { deadline_.cancel(); }
  void terminate(ExitReason cause, std::optional<std::chrono::milliseconds> grace = {});

  // For the sandbox, as it ends.
  void set_cause(ExitReason cause);
  // With init dead, the supervisor has reaped `pid` itself.
  void reaped_here(pid_t pid, int wait_status);
  // Reads the reports that are waiting.
  void catch_up();
  void drain_teardown() { teardown_.drain(); }
  [[nodiscard]] Outcome describe() const;
  void publish(Outcome outcome);

 private:
  void advance_to(State state) { state_ = std::max(state_, state); }
  confine::SessionKind choose_session(pid_t caller);
  [[nodiscard]] bool is_held_briefly() const;
  void watch_launch();
  void on_report(const confine::Report& report, pid_t sender);
  void on_forked(pid_t pid, pid_t inner_pid);
  void let_execute();
  void start_clock();
  void on_stopped(int signal);
  void act_on_stop(int signal);
  void on_ended(bool alone);
  void on_channel_closed();
  void on_empty();
  void give_up(ProcessList survivors);
  void end_loan(bool clean);
  [[nodiscard]] std::string describe_failure(const confine::Report& report) const;

  Sandbox& sandbox_;
  protocol::SpawnRequest request_;
  std::shared_ptr<const std::vector<std::string>> argv_;
  std::string cwd_;
  plan::Program program_;
  std::vector<dev_t> devices_;  // of the caller's terminals that it has; known only with --ask
  bool direct_ = false;         // init's own child, with no keeper
  Watch channel_;
  CommandStreams streams_;
  std::unique_ptr<TerminalLoan> loan_;

  State state_ = State::Launching;
  pid_t pid_ = 0;
  pid_t inner_pid_ = 0;
  pid_t keeper_ = 0;
  // What was asked of it while it was Launching.
  std::vector<int> early_signals_;
  std::optional<std::chrono::milliseconds> early_grace_;
  Clock::time_point stop_expected_until_;

  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> ended_;
  std::optional<confine::Report> failure_;
  std::optional<confine::Report> wait_status_;
  std::optional<ExitReason> cause_;
  ProcessList survivors_;
  std::optional<Outcome> outcome_;
  broker::DenialLog::Mark first_denials_;
  Timer deadline_;
  Timer slow_launch_;
  Teardown teardown_;
};

}  // namespace sandlock::supervisor
