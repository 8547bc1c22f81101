// Ending a sandbox: its tree, then its files, and last its outcome.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/error.hpp"
#include "broker/files/folder_move.hpp"
#include "policy/options.hpp"
#include "project/project.hpp"
#include "protocol/ended.hpp"
#include "supervisor/lifecycle/audit.hpp"
#include "supervisor/lifecycle/sandbox.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/loop/log.hpp"

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostEndedEvents = 32U << 10U;  // in bytes

}  // namespace

void Sandbox::main_ended(bool alone) {
  main_left_nothing_ = alone && commands_.size() == 1;
  const bool idle = main_left_nothing_ || teardown_.killing();
  // An end that is under way keeps the grace that it was given.
  if (idle || !ending()) end(ExitReason::Killed, idle ? std::optional(0ms) : std::nullopt);
  if (main_left_nothing_ && !plan::changes_view(policy()))
    registration_->remove_tmpdir();  // as init exits
}

void Sandbox::end(ExitReason cause, std::optional<std::chrono::milliseconds> grace,
                  const std::string& error) {
  if (is_over()) return;
  if (std::exchange(state_, State::Ending) == State::Running) {
    log("sandbox ", name(), " is ending", error.empty() ? "" : ": ", error);
    cause_ = cause;
    record_limit(events(), cause, main_ ? main_->pid() : 0);
    error_ = error;
    limits_.release();
    // One may still be waiting its turn, and would freeze the tree after the teardown has woken it.
    for (const Pause& pause : std::exchange(pauses_, {})) {
      worker_.run([frozen = pause.frozen] { thaw(*frozen); });
    }
    // A limit is the main command's own doing; the others merely go with it.
    for (const auto& command : commands_) {
      const bool shared =
          (cause != ExitReason::Timeout && !is_resource_limit(cause)) || command == main_;
      command->set_cause(shared ? cause : ExitReason::Killed);
    }
    changed();
  }
  auto time = grace.value_or(this->grace());
  // A command that is parked or still starting has nothing to save, and may not see SIGTERM.
  const auto unstarted = [](const auto& command) {
    return command->parked() || command->pid() == 0;
  };
  if (time > 0ms && (std::ranges::all_of(commands_, unstarted) || !census_.has_workload()))
    time = 0ms;
  teardown_.begin(time);
}

// Init goes last, so that it can still report how each command ended, and can finish the work if
// we are killed meanwhile.
Lister Sandbox::teardown_targets() {
  if (!teardown_.killing()) return lister();
  Lister everything = [&census = census_] { return census.everything(); };
  if (init_->pid() < 0) return everything;
  const bool awaits_report = std::ranges::any_of(
      commands_, [](const auto& command) { return command->running() && command->pid() != 0; });
  if (!awaits_report && (main_left_nothing_ || teardown_.overdue() || !census_.has_workload())) {
    init_->kill();
    return teardown_.repeating() ? everything : nullptr;  // usually nothing else is left
  }
  return [everything, workload = lister(), overdue = teardown_.overdue()] {
    const ProcessList members = workload();
    // If all of them are long dead and init has still not said so, it never will.
    return overdue && std::ranges::none_of(members, &ProcessInfo::alive) ? everything() : members;
  };
}

void Sandbox::reap() {
  if (is_over()) return;
  bool init_died = false;
  children_.reap([&](pid_t pid, int status) {
    if (pid == init_->pid() && WIFSTOPPED(status)) {
      kill(pid, SIGCONT);  // the workload stopped it, to escape notice
    } else if (pid == init_->pid()) {
      init_died = true;
      limits_.stop();
      init_->forget();
      census_.set_init(-1);
    } else if (proxy_ && pid == proxy_->pid() && !WIFSTOPPED(status)) {
      proxy_->reaped(/*was_expected=*/teardown_.killing());
    } else if (!WIFSTOPPED(status)) {
      for (const auto& command : commands_) command->reaped_here(pid, status);
    }
  });
  if (init_->pid() > 0) return;
  if (proxy_) proxy_->stop();
  if (init_died && !teardown_.killing()) {
    const std::string why = init_->last_words();
    end(ExitReason::Killed, {}, why.empty() ? "the sandbox's init was killed" : why);
  }
  if (!census_.has_anything()) {
    finish();
  } else if (teardown_.killing()) {
    teardown_.kill_now();
  }
}

void Sandbox::finish() {
  teardown_.finish();
  publisher_->close();
  for (const auto& command : commands_) command->catch_up();
  state_ = State::Settling;
  if (Pty* terminal = main_ ? main_->streams().pty() : nullptr) {
    terminal->finish([this] { settle(); });
  } else {
    settle();
  }
}

Outcome Sandbox::describe() const {
  Outcome outcome = main_ ? main_->describe() : describe_end(SIGKILL, cause_);
  if (main_ && main_->pid() == 0 && outcome.reason == ExitReason::Killed && !error_.empty()) {
    outcome = {};  // init failed before the command was forked
  }
  if (!main_ && succeeded_ && error_.empty()) outcome = describe_end(0, std::nullopt);
  if (outcome.error.empty()) outcome.error = error_;
  if (!survivors_.empty() || lacks_broker_) outcome.status = kStatusFailure;
  outcome.cpu = std::max(outcome.cpu, std::chrono::milliseconds(children_.cpu_us() / 1000));
  outcome.peak_memory_bytes = std::max(
      {outcome.peak_memory_bytes, children_.peak_memory_bytes(), limits_.peak_memory_bytes()});
  outcome.denials = denials().since();
  if (proxy_ && proxy_->has_died()) {
    outcome.warnings.emplace_back("the proxy died, and its hosts were closed from then on");
  }
  return outcome;
}

void Sandbox::settle() {
  project::Project* project = plan_->privacy.project.get();
  if (!workspace_ && project == nullptr) return publish(describe());
  const auto settle_files = [this, project, outcome = describe(),
                             was_stopped = was_stopped_ && error_.empty()]() mutable {
    try {
      broker::await_folder_moves();
      const bool may_commit = workspace_ && (outcome.reason == ExitReason::Exited || was_stopped);
      if (may_commit && limits_.check_disk_at_end(outcome)) was_stopped = false;
      if (workspace_) workspace_->settle(outcome, was_stopped);
    } catch (const std::exception& error) {
      outcome.error = error.what();
      outcome.status = kStatusFailure;
    }
    if (project != nullptr) {
      const auto pending =
          std::span(outcome.changes).first(outcome.workspace.empty() ? 0 : outcome.changes.size());
      std::ranges::move(project->review(pending), std::back_inserter(outcome.warnings));
    }
    return std::move(outcome);
  };
  worker_.compute(settle_files, [this](const Outcome& outcome) { publish(outcome); });
}

void Sandbox::publish(const Outcome& outcome) {
  // First, so that the loop ends even if a step below fails.
  outcome_ = outcome;
  state_ = State::Ended;
  record_end(events(), outcome);
  for (const auto& command : commands_) {
    Outcome own = command == main_ ? outcome : command->describe();
    if (own.error.empty()) own.error = error_;
    command->publish(std::move(own));
  }
  if (detached() && (main_ ? main_->pid() != 0 : released_)) {
    restore_registration();
    protocol::write_ended(
        registration_->folder(), name(),
        {outcome, std::string(output_.since(0)), events().tail(kMostEndedEvents)});
  }
  registration_->release();
  log("sandbox ", name(), " has ended with status ", outcome.status);
  changed();
}

}  // namespace sandlock::supervisor
