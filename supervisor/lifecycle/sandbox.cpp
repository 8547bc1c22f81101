#include "supervisor/lifecycle/sandbox.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "policy/options.hpp"
#include "protocol/ended.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/loop/log.hpp"

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

}  // namespace

Sandbox::Sandbox(Loop& loop, SandboxSettings settings)
    : loop_(loop),
      settings_(std::move(settings)),
      jobs_(loop, *this),
      limits_(loop, *this),
      discards_(loop),
      teardown_(
          loop, [this] { return members(); }, [this] { kill_everything(); },
          [this] {
            survivors_ = children_.all(witnesses());
            if (error_.empty()) error_ = describe_survivors(survivors_);
            finish();
          }) {
  start();
}

void Sandbox::start() {
  validate_policy(policy());
  open_log();
  const confine::Host host = confine::Host::probe();
  host.require_usable(/*supervised=*/true);

  registration_.emplace(settings_.name, plan::needs_host_tmpdir(policy()));
  const std::string& tmpdir = registration_->tmpdir();
  // A view shows the temporary folder, and a workspace takes the sandbox's name.
  if (plan::changes_view(policy())) registration_->establish();
  const auto make_workspace = [&](workspace::Record record) {
    return workspace_.emplace(policy(), name(), std::move(record), tmpdir).record();
  };
  plan_ = plan::make_plan(policy(), host, {name(), tmpdir, settings_.host_streams, make_workspace});
  broker_.emplace(policy(),
                  broker::Context{plan_->enforcement, plan_->view, plan_->filter.traits,
                                  plan_->restraints.limits.cores, policy().chroot.has_value()},
                  plan_->rules, denials_);

  init_.emplace(*plan_, grace(), tmpdir);
  // The rest is done while init installs its filter.
  registration_->establish();
  init_->add_host_grants(*plan_);
  raise_descriptor_limit();  // only now, so that commands keep the caller's limit
}

Sandbox::~Sandbox() {
  // After a failure, the tree must be gone before the terminal and the files are.
  init_->abandon();
  for (const auto& command : commands_) {
    if (command->loan() != nullptr) command->loan()->end([] { return ProcessList{}; }, false);
  }
}

void Sandbox::await_ready() {
  Fd listener = init_->await_ready(loop_, [this] {
    // The message may be older than a command that has started since.
    if (ending_ && !init_killed_ && members().empty()) teardown_.kill_now();
  });
  broker_->attach(init_->handles());
  // The broker's thread starts with the first call, which many commands never make.
  first_call_ = Watch(loop_, std::move(listener));
  first_call_.on_readable([this] { broker_->serve(first_call_.release()); });
  if (settings_.name) protocol::forget_ended(name());
  log("sandbox ", name(), " is up at Landlock ABI ", plan_->enforcement.host().abi);
}

std::chrono::milliseconds Sandbox::grace() const {
  return policy().grace.value_or(2s);
}

std::shared_ptr<Command> Sandbox::spawn(protocol::SpawnRequest request, std::vector<Fd> fds,
                                        pid_t caller) {
  if (ending_) throw SandboxError(cat("sandbox ", quote(name()), " is ending"));
  if (paused()) throw SandboxError(cat("sandbox ", quote(name()), " is paused; resume it first"));
  if (request.main && main_) throw SandboxError("the sandbox already has a main command");
  auto command = std::make_shared<Command>(*this, std::move(request), std::move(fds), caller);
  commands_.push_back(command);
  if (command->request().main) main_ = command;
  return command;
}

ProcessList Sandbox::members() const {
  if (ended()) return {};
  ProcessList all = init_->pid() > 0 ? descendants(init_->pid()) : children_.all(witnesses());
  std::set<pid_t> keepers;
  for (const auto& command : commands_) keepers.insert(command->keeper());
  std::erase_if(all, [&](const ProcessInfo& process) { return keepers.contains(process.pid); });
  return all;
}

std::set<pid_t> Sandbox::witnesses() const {
  std::set<pid_t> pids;
  for (const auto& command : commands_) {
    if (command->loan() != nullptr) pids.insert(command->loan()->witness());
  }
  return pids;
}

std::optional<Clock::time_point> Sandbox::next_deadline() const {
  std::optional<Clock::time_point> next;
  for (const auto& command : commands_) {
    if (const auto due = command->deadline(); due && (!next || *due < *next)) next = due;
  }
  return next;
}

void Sandbox::pause(Command* command) {
  if (ending_) return;
  ProcessList& frozen = paused_[command];
  std::ranges::move(freeze([&] { return command != nullptr ? command->members() : members(); }),
                    std::back_inserter(frozen));
}

void Sandbox::resume(Command* command) {
  const bool everything = command == nullptr || command == main();
  std::erase_if(paused_, [&](const auto& pause) {
    if (everything || pause.first == command) thaw(pause.second);
    return everything || pause.first == command;
  });
}

void Sandbox::signal_all(Command* command, int signal) {
  for (const auto& each : commands_) each->expect_stop(signal);
  signal_tree([&] { return command != nullptr ? command->members() : members(); }, signal,
              /*wake=*/false);
}

void Sandbox::log_output(std::string_view data) {
  output_.append(data);
  changed();
}

void Sandbox::changed() {
  if (std::exchange(change_posted_, true)) return;
  // Later, so that no command is destroyed inside one of its own calls.
  loop_.post([this] {
    change_posted_ = false;
    commands_.remove_if([this](const auto& command) {
      const bool done = command->empty() && command->outcome();
      if (done) paused_.erase(command.get());
      return done;
    });
    if (on_change_) on_change_();
  });
}

void Sandbox::main_ended(bool alone) {
  const bool idle = (alone && commands_.size() == 1) || teardown_.killing();
  // An end that is under way keeps the grace that it was given.
  if (idle || !ending_) end(ExitReason::Killed, idle ? std::optional(0ms) : std::nullopt);
  if (alone && commands_.size() == 1 && !plan::changes_view(policy()))
    registration_->remove_tmpdir();  // as init exits
}

void Sandbox::end(ExitReason cause, std::optional<std::chrono::milliseconds> grace,
                  const std::string& error) {
  if (ended()) return;
  if (!std::exchange(ending_, true)) {
    log("sandbox ", name(), " is ending", error.empty() ? "" : ": ", error);
    cause_ = cause;
    error_ = error;
    paused_.clear();
    // A timeout is the main command's own; the others merely go with it.
    for (const auto& command : commands_) {
      const bool shared = cause != ExitReason::Timeout || command == main_;
      command->set_cause(shared ? cause : ExitReason::Killed);
    }
    changed();
  }
  auto time = grace.value_or(this->grace());
  // A command that is parked or still starting has nothing to save, and may not see SIGTERM.
  const auto unstarted = [](const auto& command) {
    return command->parked() || command->pid() == 0;
  };
  if (time > 0ms && (std::ranges::all_of(commands_, unstarted) || members().empty())) time = 0ms;
  teardown_.begin(time);
}

// Init goes last, so that it can still report how each command ended.
void Sandbox::kill_everything() {
  const bool reporting =
      init_->pid() > 0 && std::ranges::any_of(commands_, [](const auto& command) {
        return command->running() && command->pid() != 0;
      });
  if (init_->pid() > 0 && !reporting) {
    kill(init_->pid(), SIGKILL);  // our own child, not yet reaped
    init_killed_ = true;
    if (!teardown_.repeating()) return;  // usually nothing else is left
  }
  ProcessList all = reporting ? members() : children_.all(witnesses());
  // Unless no report comes.
  if (reporting && std::ranges::none_of(all, &ProcessInfo::alive) && teardown_.overdue()) {
    all = children_.all(witnesses());
  }
  kill_round(all);
}

void Sandbox::reap() {
  if (ended()) return;
  bool init_died = false;
  children_.reap([&](pid_t pid, int status) {
    if (pid == init_->pid() && WIFSTOPPED(status)) {
      kill(pid, SIGCONT);  // the workload stopped it, to escape notice
    } else if (pid == init_->pid()) {
      init_died = true;
      init_->reaped();
    } else if (!WIFSTOPPED(status)) {
      for (const auto& command : commands_) command->reaped_here(pid, status);
    }
  });
  if (init_->pid() > 0) return;
  if (init_died && !teardown_.killing()) {
    const std::string why = init_->last_words();
    end(ExitReason::Killed, {}, why.empty() ? "the sandbox's init was killed" : why);
  }
  if (!children_.any(witnesses())) {
    finish();
  } else if (teardown_.killing()) {
    teardown_.kill_now();
  }
}

void Sandbox::finish() {
  teardown_.finish();
  limits_.stop();
  for (const auto& command : commands_) command->catch_up();
  Outcome outcome = main_ ? main_->describe() : describe_end(SIGKILL, cause_);
  if (main_ && main_->pid() == 0 && outcome.reason == ExitReason::Killed && !error_.empty()) {
    outcome = {};  // init failed before the command was forked
  }
  if (!main_ && succeeded_ && error_.empty()) outcome = describe_end(0, std::nullopt);
  if (outcome.error.empty()) outcome.error = error_;
  if (!survivors_.empty()) outcome.status = kStatusFailure;
  outcome.cpu = std::max(outcome.cpu, std::chrono::milliseconds(children_.cpu_us() / 1000));
  outcome.peak_memory_bytes = std::max(
      {outcome.peak_memory_bytes, children_.peak_memory_bytes(), limits_.peak_memory_bytes()});
  outcome.denials = denials_->since();
  try {
    if (workspace_) workspace_->settle(outcome);
  } catch (const std::exception& error) {
    outcome.error = error.what();
    outcome.status = kStatusFailure;
  }
  outcome_ = outcome;

  for (const auto& command : commands_) {
    Outcome own = command == main_ ? outcome : command->describe();
    if (own.error.empty()) own.error = error_;
    command->publish(std::move(own));
  }
  if (detached() && (main_ ? main_->pid() != 0 : released_)) {
    protocol::write_ended(registration_->folder(), name(),
                          {outcome, std::string(output_.since(0))});
  }
  registration_->release();
  log("sandbox ", name(), " has ended with status ", outcome.status);
  changed();
}

}  // namespace sandlock::supervisor
