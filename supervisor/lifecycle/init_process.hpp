// The supervisor's hold on init.
#pragma once

#include <array>
#include <set>
#include <tuple>

#include "broker/core/context.hpp"
#include "confine/init.hpp"
#include "confine/messages.hpp"
#include "plan/plan.hpp"
#include "supervisor/lifecycle/prepared_command.hpp"
#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

struct LaunchOrder {
  confine::LaunchMessage message;  // its counts and `own_layer` are filled in here
  const PreparedCommand& command;
  std::array<int, 3> streams{};
  std::span<const Fd> pipes;
  bool grant_streams = false;
};

class InitProcess {
 public:
  // Forks init, which sets itself up while we go on. This process must have one thread.
  InitProcess(const plan::Plan& plan, std::chrono::milliseconds grace, const std::string& tmpdir);
  InitProcess(const InitProcess&) = delete;
  InitProcess& operator=(const InitProcess&) = delete;
  ~InitProcess() { abandon(); }

  // -1 once it is forgotten, as after it has been reaped.
  [[nodiscard]] pid_t pid() const { return pid_; }
  void forget() { pid_ = -1; }
  void kill();
  [[nodiscard]] bool killed() const { return killed_; }
  [[nodiscard]] broker::InitHandles handles() const;
  // The root of the sandbox's view, or -1 if that is ours.
  [[nodiscard]] int root() const { return root_.get(); }
  [[nodiscard]] int mounts() const { return view_.mounts.get(); }
  Fd take_segments() { return std::move(view_.segments); }
  [[nodiscard]] bool launched_any() const { return sealed_; }

  // In a view of its own init adds the rules, and this does nothing.
  void add_host_grants(const plan::Plan& plan);
  // For the broker, and for the commands that start from now on.
  void add_grant(int target, rules::Level level);
  // Waits until init is confined, and returns the seccomp listener. Throws init's error. From
  // then on `on_idle` is called whenever init has no children left.
  Fd await_ready(Loop& loop, Callback on_idle);
  // What init said as it died, if anything.
  std::string last_words();
  // Returns the command's channel.
  Fd launch(const LaunchOrder& order);
  // Leaves the tree to init's own clean-up, and waits for that.
  void abandon();

 private:
  // True if the shared file layer lacks the rule.
  bool add_rule(int target, std::uint64_t rights);

  confine::Ruleset ruleset_;
  std::set<std::tuple<dev_t, ino_t, std::uint64_t>> shared_rules_;
  std::shared_ptr<broker::CommandRules> command_rules_ = std::make_shared<broker::CommandRules>();
  bool sealed_ = false;
  bool has_grown_ = false;  // since init took its copy of the rules
  bool killed_ = false;
  Fd root_;
  confine::ViewHandles view_;
  pid_t pid_ = -1;
  Fd lifeline_;
  Watch watched_lifeline_;
  Fd shared_layer_;
  Fd separate_layer_;
  std::string last_words_;
};

}  // namespace sandlock::supervisor
