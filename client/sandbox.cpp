#include "sandlock/sandbox.hpp"
#include "client/job.hpp"
#include "client/requests.hpp"
#include "client/site.hpp"
#include "policy/options.hpp"
#include "protocol/survey.hpp"
#include "protocol/values.hpp"

namespace sandlock {
namespace {

std::unique_ptr<client::Job> begin(const client::Site& site, const Command& command,
                                   const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
  return client::Job::submit(std::array{client::Step{site, command}});
}

}  // namespace

Sandbox Sandbox::start(const Policy& policy, const std::string& name) {
  return Sandbox(client::Site::start(policy, name));
}

Sandbox Sandbox::per_command(const Policy& policy, const std::string& name) {
  return Sandbox(client::Site::per_command(policy, name));
}

Sandbox Sandbox::connect(const std::string& name) {
  return Sandbox(client::Site::connect(name));
}

Sandbox::Sandbox(std::unique_ptr<client::Site> site) : site_(std::move(site)) {}
Sandbox::Sandbox(Sandbox&&) noexcept = default;
Sandbox& Sandbox::operator=(Sandbox&&) noexcept = default;
Sandbox::~Sandbox() = default;

Result Sandbox::run(const Command& command, const std::stop_token& stop) const {
  const bool piped =
      command.out.mode == Stdio::Mode::Piped || command.err.mode == Stdio::Mode::Piped;
  if (command.parked || command.terminal || piped) {
    throw PolicyError("a parked command, a terminal or piped output needs a handle; use spawn");
  }
  return begin(*site_, command, stop)->wait({}, stop);
}

Process Sandbox::spawn(const Command& command, const std::stop_token& stop) const {
  auto job = begin(*site_, command, stop);
  job->await_start(stop);
  return Process(std::move(job));
}

const std::string& Sandbox::name() const {
  return site_->name();
}

const std::vector<std::string>& Sandbox::warnings() const {
  return site_->warnings();
}

std::string Sandbox::inspect() const {
  return protocol::display(
      *site_->ask(protocol::request::Inspect{}).expect<protocol::reply::Inspect>().sandbox);
}

client::Site& client::site_of(Sandbox& sandbox) {
  return *sandbox.site_;
}

void client::on_approval(Sandbox& sandbox, ServeApproval serve) {
  site_of(sandbox).on_approval(std::move(serve));
}

void Sandbox::on_access(AccessHandler handler) {
  if (!handler) throw PolicyError("on_access needs a function");
  site_->on_approval(
      std::bind_front(&client::ApprovalThreads::serve,
                      std::make_shared<client::ApprovalThreads>(std::move(handler))));
}

std::vector<std::string> Sandbox::allow(const Policy& rules) {
  return site_->ask(protocol::request::Allow{as_rule_change(rules)})
      .expect<protocol::reply::Adjusted>()
      .warnings;
}

std::vector<std::string> Sandbox::revoke(const Policy& rules) {
  return site_->ask(protocol::request::Revoke{as_rule_change(rules)})
      .expect<protocol::reply::Adjusted>()
      .warnings;
}

void Sandbox::pause() {
  site_->ask(protocol::request::Pause{});
}

void Sandbox::resume() {
  site_->ask(protocol::request::Resume{});
}

Outcome Sandbox::close(bool success, Process::Duration grace) {
  request_close(success, grace);
  const Outcome& outcome = site_->wait();
  if (!outcome.error.empty()) throw SandboxError(outcome.error);
  return outcome;
}

int Sandbox::fd() const {
  return site_->fd();
}

const Outcome* Sandbox::poll() {
  return site_->poll();
}

void Sandbox::request_close(bool success, Process::Duration grace) {
  client::check_grace(grace);
  site_->request_close(success, grace);
}

Process submit(std::span<const Stage> stages) {
  std::vector<client::Step> steps;
  for (const Stage& stage : stages) {
    if (stage.sandbox == nullptr) throw PolicyError("a stage has no sandbox");
    steps.push_back({*stage.sandbox->site_, stage.command});
  }
  return Process(client::Job::submit(steps));
}

Result run(const Policy& policy, const Command& command, const std::stop_token& stop) {
  return Sandbox::per_command(policy).run(command, stop);
}

Policy dry_run_policy(Policy policy) {
  if (!policy.workdir && !policy.from_snapshot && !policy.workspace) {
    throw PolicyError("a dry run discards the writes to a workdir, and none is set; set workdir");
  }
  policy.on_exit = policy.on_error = BranchAction::Abort;
  return policy;
}

std::vector<SandboxInfo> list_sandboxes() {
  std::vector<SandboxInfo> list;
  for (protocol::Summary& summary : protocol::survey_sandboxes()) {
    list.push_back({.name = std::move(summary.name),
                    .pid = summary.pid.value_or(0),
                    .supervisor_pid = summary.supervisor_pid.value_or(0),
                    .state = std::move(summary.state),
                    .command = std::move(summary.command),
                    .started_at = summary.started_at.value_or(""),
                    .tty = summary.tty.value_or(false),
                    .processes = summary.processes.value_or(0)});
  }
  return list;
}

}  // namespace sandlock
