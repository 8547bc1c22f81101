// One sandbox: its set-up, its commands, and its end.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "broker/broker.hpp"
#include "image/image.hpp"
#include "plan/plan.hpp"
#include "supervisor/lifecycle/adjuster.hpp"
#include "supervisor/lifecycle/census.hpp"
#include "supervisor/lifecycle/children.hpp"
#include "supervisor/lifecycle/command.hpp"
#include "supervisor/lifecycle/jobs.hpp"
#include "supervisor/lifecycle/limits.hpp"
#include "supervisor/lifecycle/registration.hpp"
#include "supervisor/lifecycle/vacancy_watch.hpp"
#include "supervisor/ports/publisher.hpp"
#include "supervisor/secrets/proxy_process.hpp"
#include "workspace/live.hpp"

namespace sandlock::supervisor {

struct SandboxSettings {
  Policy policy;
  std::optional<std::string> name;
  bool detached = false;  // it keeps a log, and a record of its end
  // Its streams will be files on the host's mounts, which only the broker keeps from chmod.
  bool host_streams = false;
  bool host_terminal = false;
};

class Sandbox {
 public:
  // It only moves forwards.
  enum class State : std::uint8_t {
    Running,
    Ending,    // its processes are being ended
    Settling,  // they are gone; its last output and its workspace are being seen to
    Ended,
  };

  // Throws if the policy cannot be enforced. Init is still confining itself on return.
  Sandbox(Loop& loop, SandboxSettings settings);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  // Throws if init failed.
  void await_ready();
  std::shared_ptr<Command> spawn(PreparedCommand prepared, std::vector<Fd> fds, pid_t caller);
  // The first cause stands. `error` says what went wrong, if anything did.
  void end(ExitReason cause, std::optional<std::chrono::milliseconds> grace = {},
           const std::string& error = "");
  // Stop, continue or signal one command's tree, or with null everything. The worker does that.
  void pause(Command* command);
  void resume(Command* command);
  void signal_all(Command* command, int signal);
  // Pauses it for a client that reads its workspace. `let_go` is false if it has not stood still
  // throughout.
  using Frozen = std::shared_ptr<ProcessList>;  // the list is the worker's alone
  Frozen hold();
  bool let_go(const Frozen& hold);
  [[nodiscard]] bool is_held() const { return hold_ && !ending(); }
  [[nodiscard]] const std::string& workspace_path() const { return workspace_->path(); }
  // `callback` runs soon after any change that a client may be waiting for.
  void on_change(Callback callback) { on_change_ = std::move(callback); }

  // `callback` runs when the control socket has been deleted, and another must be made.
  void on_socket_lost(Callback callback) { on_socket_lost_ = std::move(callback); }

  [[nodiscard]] const std::string& name() const { return registration_->name(); }
  [[nodiscard]] const Policy& policy() const { return settings_.policy; }
  [[nodiscard]] bool detached() const { return settings_.detached; }
  [[nodiscard]] const plan::Plan& plan() const { return *plan_; }
  [[nodiscard]] const Vault& vault() const { return *vault_; }
  [[nodiscard]] const Registration& registration() const { return *registration_; }
  [[nodiscard]] std::chrono::milliseconds grace() const;
  [[nodiscard]] std::chrono::system_clock::time_point started_at() const { return started_at_; }
  [[nodiscard]] const OutputLog& output() const { return output_; }
  [[nodiscard]] const broker::DenialLog& denials() const { return oversight_->denials(); }
  [[nodiscard]] broker::EventLog& events() const { return oversight_->events; }
  // With what `allow` and `revoke` have changed.
  [[nodiscard]] Policy standing_policy() const {
    return adjuster_ ? adjuster_->policy() : policy();
  }
  // Throws PolicyError unless it is adjustable.
  Adjuster& adjuster();
  // From now on, what the broker's threads put there counts as a change.
  broker::Oversight& watch_oversight();
  // Whether a command has this terminal as a stream, or on loan.
  [[nodiscard]] bool uses_terminal(dev_t device) const;
  // Throws PolicyError if this would let a command write the file of --audit.
  void require_harmless_stream(int stream) const;
  [[nodiscard]] Command* main() const { return main_.get(); }
  [[nodiscard]] const std::shared_ptr<Command>& shared_main() const { return main_; }
  // Null if that is no command's keeper.
  [[nodiscard]] Command* kept_by(pid_t keeper);
  // Returns the URL. `ports` is as for --publish.
  std::string publish_port(const std::string& ports);
  [[nodiscard]] const Publisher& publisher() const { return *publisher_; }
  // Of the workload's processes. Any thread may call what this returns.
  [[nodiscard]] Lister lister() const;
  // Whether it is paused, alone or with the whole sandbox.
  [[nodiscard]] bool has_paused(const Command* command) const;
  [[nodiscard]] bool paused() const { return has_paused(main()); }
  [[nodiscard]] bool ending() const { return state_ >= State::Ending; }
  [[nodiscard]] bool is_over() const { return state_ >= State::Settling; }
  [[nodiscard]] bool ended() const { return state_ == State::Ended; }
  [[nodiscard]] const std::optional<Outcome>& outcome() const { return outcome_; }
  [[nodiscard]] const ProcessList& survivors() const { return survivors_; }
  // How a sandbox with no main command counts, for --on-exit.
  void mark_success() { succeeded_ = true; }
  // `sandlock kill` is the normal end of one that `sandlock start` made with no command.
  void mark_stopped() { was_stopped_ = detached() && !main_; }
  // Its creator has seen it start, so its end is worth a record.
  void mark_released() { released_ = true; }

  // For its parts.
  Loop& loop() { return loop_; }
  InitProcess& init() { return *init_; }
  [[nodiscard]] const InitProcess& init() const { return *init_; }
  // For what clients ask, and for clearing up.
  Worker& worker() { return worker_; }
  // Waits for every thread that may stop or wake a process.
  void drain_workers();
  Census& census() { return census_; }
  Limits& limits() { return limits_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  Jobs& jobs() { return jobs_; }
  Discards& discards() { return discards_; }
  [[nodiscard]] std::optional<Clock::time_point> next_deadline() const;
  void log_output(std::string_view data);
  // The log takes no more until each hold has been released.
  void hold_output();
  void release_output();
  void restore_registration();
  void changed();
  void main_ended(bool alone);
  void reap();

 private:
  struct Pause {
    const Command* command;  // null for the whole sandbox
    Frozen frozen;
  };

  std::optional<image::Image> find_origin(plan::Setting& setting);
  void start();
  void start_broker();
  void end_pause(const Frozen& frozen);
  Lister teardown_targets();
  void finish();
  [[nodiscard]] Outcome describe() const;
  void settle();
  void publish(const Outcome& outcome);

  Loop& loop_;
  SandboxSettings settings_;
  Jobs jobs_;
  Children children_;
  Census census_{children_};
  std::shared_ptr<broker::Oversight> oversight_ = std::make_shared<broker::Oversight>();
  std::optional<FileId> audit_file_;
  // The constructor makes these in turn. A proxy and a workspace are made only if needed.
  std::optional<Vault> vault_;
  std::optional<Registration> registration_;
  std::optional<ProxyProcess> proxy_;
  std::optional<workspace::LiveWorkspace> workspace_;
  std::optional<plan::Plan> plan_;
  std::optional<broker::Broker> broker_;
  std::optional<Publisher> publisher_;
  std::optional<InitProcess> init_;
  std::optional<Adjuster> adjuster_;

  Watch first_call_;
  Watch bell_;
  Limits limits_{*this};
  Discards discards_;
  OutputLog output_;
  size_t output_holds_ = 0;
  std::list<std::shared_ptr<Command>> commands_;
  std::shared_ptr<Command> main_;
  std::vector<Pause> pauses_;
  Frozen hold_;  // of one of those
  bool is_hold_whole_ = false;
  std::chrono::system_clock::time_point started_at_ = std::chrono::system_clock::now();

  Callback on_change_;
  Callback on_socket_lost_;
  bool main_left_nothing_ = false;  // init said so, which saves a look at /proc
  bool change_posted_ = false;
  Teardown teardown_;
  State state_ = State::Running;
  bool succeeded_ = false;
  bool was_stopped_ = false;
  bool lacks_broker_ = false;
  bool released_ = false;
  std::optional<ExitReason> cause_;
  std::string error_;
  ProcessList survivors_;
  std::optional<Outcome> outcome_;
  std::optional<VacancyWatch> vacancy_watch_;
  Worker worker_;  // last, since its jobs use the rest
};

}  // namespace sandlock::supervisor
