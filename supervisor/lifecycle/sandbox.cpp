#include "supervisor/lifecycle/sandbox.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/error.hpp"
#include "broker/files/folder_move.hpp"
#include "image/store.hpp"
#include "plan/origin.hpp"
#include "policy/options.hpp"
#include "project/project.hpp"
#include "protocol/ended.hpp"
#include "supervisor/lifecycle/audit.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/loop/log.hpp"
#include "supervisor/secrets/sources.hpp"

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostEndedEvents = 32U << 10U;  // in bytes

broker::Context broker_context(const Policy& policy, const plan::Plan& plan) {
  broker::Context context{plan.enforcement,      plan.view,
                          plan.filter.traits,    plan.restraints.limits.cores,
                          plan.privacy.own_root, plan.can_isolate};
  // The broker's threads are never joined, so they must hold nothing that has to be cleared away.
  context.is_covered = std::bind_front(&plan::Privacy::covers,
                                       plan::Privacy{plan.privacy.places, plan.privacy.grants});
  context.brokered = plan.privacy.brokered;
  context.names_covered = policy.explain && plan.privacy.shows_programs;
  context.adjustable = is_adjustable(policy);
  context.audited = policy.audit.has_value();
  context.fixed = plan.privacy.fixed;
  context.has_image = policy.image.has_value();
  context.is_images_root = policy.image && policy.uid == 0;
  context.launch_mark = plan.restraints.mark;
  if (const auto& project = plan.privacy.project) {
    context.project_folder = project->folder();
    context.open_configs = project->open_configs();
  }
  return context;
}

}  // namespace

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

std::optional<image::Image> Sandbox::find_origin(plan::Setting& setting) {
  if (!has_workspace(policy())) return std::nullopt;
  if (const auto& kept = policy().workspace) {
    if (settings_.name.value_or(*kept) != *kept) {
      throw PolicyError("a sandbox takes the name of its --workspace; give it no other");
    }
    settings_.name = kept;
  }
  setting.origin = workspace_.emplace(policy()).origin();
  std::optional<image::Image> image = image::for_sandbox(policy().image, setting.origin.root);
  settings_.policy = plan::with_origin(policy(), setting.origin, image ? &*image : nullptr);
  if (!image) return image;
  setting.origin.root = image->rootfs();
  setting.image_environment = plan::environment_of(*image, policy());
  return image;
}

void Sandbox::start() {
  validate_policy(policy());
  const std::vector<std::string> value_files = deny_value_files(settings_.policy);
  vault_.emplace(policy());  // before anything can copy a value
  open_log();
  const confine::Host host = confine::Host::probe();
  host.require_usable(/*supervised=*/true);

  plan::Setting setting{.host_streams = settings_.host_streams,
                        .host_terminal = settings_.host_terminal};
  // It is locked against removal until the workspace's record names it.
  const std::optional<image::Image> image = find_origin(setting);
  registration_.emplace(settings_.name, plan::needs_host_tmpdir(policy()));
  const std::string& tmpdir = registration_->tmpdir();
  Fd audit = policy().audit ? open_audit_file(policy()) : Fd();  // first, so that it can be guarded
  if (audit) audit_file_ = file_id(audit.get());
  // A view shows the temporary folder, and a workspace takes the sandbox's name.
  if (plan::changes_view(policy())) registration_->establish();
  if (needs_proxy(policy())) proxy_.emplace(policy(), *vault_);
  setting.name = name();
  setting.tmpdir = tmpdir;
  setting.make_workspace = [&](const workspace::Record& record) {
    return workspace_->begin(name(), record, tmpdir);
  };
  if (proxy_) setting.authority = proxy_->authority();
  plan_ = plan::make_plan(policy(), host, setting);
  if (!policy().fs_excepted.empty()) require_closed(value_files, *plan_);
  std::ranges::copy(vault_->warnings(), std::back_inserter(plan_->warnings));
  oversight_->set_rules(plan_->rules);
  oversight_->questions.set_patience(policy().ask_timeout.value_or(1min));
  broker::Context context = broker_context(policy(), *plan_);
  if (proxy_) {
    context.proxy = proxy_->control();
    context.gateways = find_gateways(*plan_);
  }
  broker_.emplace(policy(), std::move(context), oversight_);
  publisher_.emplace(loop_, broker_->own_ports());
  for (const std::string& ports : policy().publish) {
    const std::string url = publish_port(ports);
    if (ports.find(':') == std::string::npos && !url.ends_with(':' + ports)) {
      plan_->warnings.push_back(cat("the host's port ", ports, " is taken, so that is at ", url));
    }
  }

  init_.emplace(*plan_, grace(), tmpdir);
  census_.set_init(init_->pid());
  // The rest is done while init installs its filter.
  registration_->establish();
  init_->add_host_grants(*plan_);
  if (has_adjustable_network(policy()))
    adjuster_.emplace(policy(), *plan_, *init_, *broker_, *oversight_);
  if (audit || adjuster_ || detached()) {
    events().begin(name(), std::move(audit), policy().audit_args);
    record_start(events(), policy(), /*is_late=*/false);
  }
  raise_descriptor_limit();  // only now, so that commands keep the caller's limit
}

Sandbox::~Sandbox() {
  first_call_
      .release();  // or a command that is starting would wait for the broker, and init for it
  limits_.stop();
  // After a failure, the tree must be gone before the terminal and the files are.
  init_->abandon();
}

void Sandbox::await_ready() {
  Fd listener = init_->await_ready(loop_, [this] {
    // The message may be older than a command that has started since.
    if (state_ == State::Ending && !init_->killed() && !census_.has_workload())
      teardown_.kill_now();
  });
  broker_->attach(init_->handles());
  std::vector folders{registration_->tmpdir()};
  for (const confine::Overlay& overlay : plan_->view.overlays) folders.push_back(overlay.upper);
  limits_.begin(folders);
  if (proxy_) proxy_->write_trust(init_->root(), *plan_);
  // The broker's thread starts with the first call, which many commands never make.
  first_call_ = Watch(loop_, std::move(listener));
  first_call_.on_readable([this] { broker_->serve(first_call_.release()); });
  if (const auto& project = plan_->privacy.project; project && project->vacancies().any()) {
    vacancy_watch_.emplace(loop_, worker_, project->vacancies());
  }
  if (settings_.name) protocol::forget_ended(name());
  log("sandbox ", name(), " is up at Landlock ABI ", plan_->enforcement.host().abi);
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
  return publisher_->publish(parse_publication(ports), oversight_->rules()->network());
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
      init_->reaped();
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
  if (!survivors_.empty()) outcome.status = kStatusFailure;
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
      if (workspace_) limits_.check_disk_at_end(outcome);
      if (workspace_) workspace_->settle(outcome, was_stopped);
    } catch (const std::exception& error) {
      outcome.error = error.what();
      outcome.status = kStatusFailure;
    }
    if (project != nullptr)
      std::ranges::move(project->review(), std::back_inserter(outcome.warnings));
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
