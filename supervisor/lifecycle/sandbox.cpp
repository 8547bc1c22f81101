#include "supervisor/lifecycle/sandbox.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "policy/options.hpp"
#include "supervisor/lifecycle/audit.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/loop/log.hpp"

namespace sandlock::supervisor {

using namespace std::chrono_literals;

Sandbox::Sandbox(Loop& loop, SandboxSettings settings)
    : loop_(loop),
      settings_(std::move(settings)),
      jobs_(loop, *this),
      discards_(loop),
      teardown_(
          loop, [this] { return teardown_targets(); },
          [this](ProcessList survivors) {
            survivors_ = std::move(survivors);
            if (error_.empty()) error_ = describe_survivors(survivors_);
            finish();
          }),
      worker_(loop) {
  start();
}

Sandbox::~Sandbox() {
  // Or a command that is starting would wait for the broker, and init for it.
  first_call_.release();
  limits_.stop();
  // Init outlasts a process that is stuck, and goes on trying without us.
  if (!survivors_.empty()) init_->forget();
  // After a failure, the tree must be gone before the terminal and the files are.
  init_->abandon();
}

std::chrono::milliseconds Sandbox::grace() const {
  return policy().grace.value_or(2s);
}

std::shared_ptr<Command> Sandbox::spawn(PreparedCommand prepared, std::vector<Fd> fds,
                                        pid_t caller) {
  if (ending()) throw SandboxError(cat("sandbox ", quote(name()), " is ending"));
  if (paused()) throw SandboxError(cat("sandbox ", quote(name()), " is paused; resume it first"));
  if (prepared.request.main && main_) throw SandboxError("the sandbox already has a main command");
  auto command = std::make_shared<Command>(*this, std::move(prepared), std::move(fds), caller);
  if (output_holds_ > 0) command->streams().hold_log(true);
  commands_.push_back(command);
  if (command->request().main) main_ = command;
  return command;
}

Command* Sandbox::kept_by(pid_t keeper) {
  for (const auto& command : commands_) {
    command->catch_up();
    if (keeper != 0 && command->keeper() == keeper && !command->empty()) return command.get();
  }
  return nullptr;
}

std::string Sandbox::publish_port(const std::string& ports) {
  if (ending()) throw SandboxError(cat("sandbox ", quote(name()), " is ending"));
  return publisher_->publish(parse_publication(ports), *oversight_->rules());
}

Adjuster& Sandbox::adjuster() {
  if (adjuster_) return *adjuster_;
  throw PolicyError(
      cat("the rules of sandbox ", quote(name()), " are fixed; start it with --adjustable"));
}

broker::Oversight& Sandbox::watch_oversight() {
  if (bell_) return *oversight_;
  if (!events().is_on()) {
    events().begin(name(), {}, /*with_arguments=*/false);
    record_start(events(), policy(), /*is_late=*/true);
  }
  bell_ = Watch(loop_, oversight_->bell.listen());
  bell_.on_readable([this] {
    eventfd_t count = 0;
    eventfd_read(bell_.fd(), &count);
    changed();
  });
  return *oversight_;
}

bool Sandbox::uses_terminal(dev_t device) const {
  return std::ranges::any_of(commands_,
                             [&](const auto& command) { return command->uses_terminal(device); });
}

void Sandbox::require_harmless_stream(int stream) const {
  if (audit_file_ && file_id(stream) == *audit_file_) {
    throw PolicyError("the file of --audit cannot be a stream of the command too");
  }
}

Lister Sandbox::lister() const {
  return [&census = census_] { return census.workload(); };
}

std::optional<Clock::time_point> Sandbox::next_deadline() const {
  std::optional<Clock::time_point> next;
  for (const auto& command : commands_) {
    if (const auto due = command->deadline(); due && (!next || *due < *next)) next = due;
  }
  return next;
}

void Sandbox::signal_all(Command* command, int signal) {
  for (const auto& each : commands_) each->expect_stop(signal);
  worker_.run([signal, list = command != nullptr ? command->lister() : lister()] {
    signal_tree(list, signal, /*wake=*/false);
  });
}

void Sandbox::drain_workers() {
  worker_.drain();
  teardown_.drain();
  for (const auto& command : commands_) command->drain_teardown();
}

void Sandbox::hold_output() {
  if (++output_holds_ > 1) return;
  for (const auto& command : commands_) command->streams().hold_log(true);
}

void Sandbox::release_output() {
  if (--output_holds_ > 0) return;
  for (const auto& command : commands_) command->streams().hold_log(false);
}

void Sandbox::restore_registration() try {
  if (registration_->restore() && !ended() && on_socket_lost_) on_socket_lost_();
} catch (const Error& error) {
  log("sandbox ", name(), " cannot be found by name: ", error.what());  // no reason to end it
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
      if (done)
        std::erase_if(pauses_, [&](const Pause& each) { return each.command == command.get(); });
      return done;
    });
    if (on_change_) on_change_();
  });
}

}  // namespace sandlock::supervisor
