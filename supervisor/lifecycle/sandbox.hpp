// One sandbox: its set-up, its commands, and its end.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "broker/broker.hpp"
#include "plan/plan.hpp"
#include "supervisor/lifecycle/children.hpp"
#include "supervisor/lifecycle/command.hpp"
#include "supervisor/lifecycle/jobs.hpp"
#include "supervisor/lifecycle/limits.hpp"
#include "supervisor/lifecycle/registration.hpp"
#include "workspace/live.hpp"

namespace sandlock::supervisor {

struct SandboxSettings {
  Policy policy;
  std::optional<std::string> name;
  bool detached = false;  // it keeps a log, and a record of its end
  // Its streams will be files on the host's mounts, which only the broker keeps from chmod.
  bool host_streams = false;
};

class Sandbox {
 public:
  // Throws if the policy cannot be enforced. Init is still confining itself on return.
  Sandbox(Loop& loop, SandboxSettings settings);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  // Throws if init failed.
  void await_ready();
  std::shared_ptr<Command> spawn(protocol::SpawnRequest request, std::vector<Fd> fds, pid_t caller);
  // The first cause stands. `error` says what went wrong, if anything did.
  void end(ExitReason cause, std::optional<std::chrono::milliseconds> grace = {},
           const std::string& error = "");
  // Stop, continue or signal one command's tree, or with null everything.
  void pause(Command* command);
  void resume(Command* command);
  void signal_all(Command* command, int signal);
  // `callback` runs soon after any change that a client may be waiting for.
  void on_change(Callback callback) { on_change_ = std::move(callback); }

  [[nodiscard]] const std::string& name() const { return registration_->name(); }
  [[nodiscard]] const Policy& policy() const { return settings_.policy; }
  [[nodiscard]] bool detached() const { return settings_.detached; }
  [[nodiscard]] const plan::Plan& plan() const { return *plan_; }
  // Whether its workspace was kept because the policy said so.
  [[nodiscard]] bool kept_workspace() const { return workspace_ && workspace_->kept(); }
  [[nodiscard]] const Registration& registration() const { return *registration_; }
  [[nodiscard]] std::chrono::milliseconds grace() const;
  [[nodiscard]] std::chrono::system_clock::time_point started_at() const { return started_at_; }
  [[nodiscard]] const OutputLog& output() const { return output_; }
  [[nodiscard]] const broker::DenialLog& denials() const { return *denials_; }
  [[nodiscard]] Command* main() const { return main_.get(); }
  [[nodiscard]] const std::shared_ptr<Command>& shared_main() const { return main_; }
  // The workload's processes: not init, and not the keepers.
  [[nodiscard]] ProcessList members() const;
  [[nodiscard]] bool has_paused(Command* command) const {
    return paused() || paused_.contains(command);
  }
  [[nodiscard]] bool paused() const {
    return paused_.contains(nullptr) || paused_.contains(main());
  }
  [[nodiscard]] bool ending() const { return ending_; }
  [[nodiscard]] bool ended() const { return outcome_.has_value(); }
  [[nodiscard]] const std::optional<Outcome>& outcome() const { return outcome_; }
  [[nodiscard]] const ProcessList& survivors() const { return survivors_; }
  // How a sandbox with no main command counts, for --on-exit.
  void mark_success() { succeeded_ = true; }
  // Its creator has seen it start, so its end is worth a record.
  void mark_released() { released_ = true; }

  // For its parts.
  Loop& loop() { return loop_; }
  InitProcess& init() { return *init_; }
  Jobs& jobs() { return jobs_; }
  Discards& discards() { return discards_; }
  [[nodiscard]] std::optional<Clock::time_point> next_deadline() const;
  void log_output(std::string_view data);
  void changed();
  void main_ended(bool alone);
  void reap();

 private:
  [[nodiscard]] std::set<pid_t> witnesses() const;
  void start();
  void kill_everything();
  void finish();

  Loop& loop_;
  SandboxSettings settings_;
  Jobs jobs_;
  Children children_;
  std::shared_ptr<broker::DenialLog> denials_ = std::make_shared<broker::DenialLog>();
  // The constructor makes these in turn. Only a sandbox with --workdir has a workspace.
  std::optional<Registration> registration_;
  std::optional<workspace::LiveWorkspace> workspace_;
  std::optional<plan::Plan> plan_;
  std::optional<broker::Broker> broker_;
  std::optional<InitProcess> init_;

  Watch first_call_;
  LimitWatch limits_;
  Discards discards_;
  OutputLog output_;
  std::list<std::shared_ptr<Command>> commands_;
  std::shared_ptr<Command> main_;
  std::map<Command*, ProcessList> paused_;  // what each pause stopped
  std::chrono::system_clock::time_point started_at_ = std::chrono::system_clock::now();

  Callback on_change_;
  bool change_posted_ = false;
  Teardown teardown_;
  bool ending_ = false;
  bool init_killed_ = false;
  bool succeeded_ = false;
  bool released_ = false;
  std::optional<ExitReason> cause_;
  std::string error_;
  ProcessList survivors_;
  std::optional<Outcome> outcome_;
};

}  // namespace sandlock::supervisor
