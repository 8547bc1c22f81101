#include "client/site.hpp"

#include <sys/socket.h>

#include <csignal>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/options.hpp"

namespace sandlock::client {
namespace {

// Looked up once, so that a later change to the host's environment does not lose the sandbox.
protocol::RuntimeFolder folder_of(const std::string& name, pid_t supervisor) {
  for (protocol::RuntimeFolder& folder : protocol::runtime_folders()) {
    if (const Fd socket = folder.connect(name); socket && peer_of(socket.get()).pid == supervisor) {
      folder.fd = lift(std::move(folder.fd));
      return std::move(folder);
    }
  }
  fail(cat("reach sandbox ", quote(name)));
}

}  // namespace

Fd dial_created(const protocol::reply::Created& created) {
  return folder_of(created.name, created.supervisor_pid).connect(created.name);
}

std::unique_ptr<Site> Site::per_command(const Policy& policy, const std::string& name) {
  validate_policy(policy);
  if (!name.empty()) check_sandbox_name(name);
  auto site = std::make_unique<Site>();
  site->policy_ = policy;
  site->name_ = name;
  return site;
}

std::unique_ptr<Site> Site::start(const Policy& policy, const std::string& name) {
  auto site = per_command(policy, name);
  site->stay_up(site->open_channel());
  return site;
}

void Site::stay_up(Opening opening) {
  auto created = opening.channel->answer(opening.created)->expect<protocol::reply::Created>();
  name_ = std::move(created.name);
  warnings_ = std::move(created.warnings);
  supervisor_pid_ = opening.channel->supervisor()->pid();
  folder_ = folder_of(name_, supervisor_pid_);
  watcher_ = std::move(opening.channel);
  watcher_->post(protocol::request::Wait{});
}

std::unique_ptr<Site> Site::connect(const std::string& name) {
  Fd socket = protocol::connect_to_sandbox(name);
  auto site = std::make_unique<Site>();
  site->name_ = name;
  site->supervisor_pid_ = peer_of(socket.get()).pid;
  site->folder_ = folder_of(name, site->supervisor_pid_);
  site->watcher_ = std::make_unique<Channel>(std::move(socket));
  site->watcher_->post(protocol::request::Wait{});
  return site;
}

Site::~Site() {
  if (!lasting() || watcher_->supervisor() == nullptr || !watcher_->ours()) return;
  try {
    request_close(false, std::chrono::milliseconds(0));
    wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): hanging up ends it too
  }
}

Channel& Site::watcher() const {
  if (!lasting()) throw PolicyError("this needs a lasting sandbox; use Sandbox::start or connect");
  return *watcher_;
}

protocol::request::Create Site::creation() const {
  return {policy_, name_.empty() ? std::nullopt : std::optional(name_)};
}

Fd Site::dial() const {
  Fd socket = folder_ ? folder_->connect(name_) : Fd();
  // The folder may have been deleted, and the supervisor be found in another.
  if (!socket && errno == ENOENT) {
    socket = protocol::find_sandbox(name_).value_or(Fd());
    errno = ENOENT;
  }
  if (!socket && errno == EAGAIN) {
    throw SandboxError(cat("sandbox ", quote(name_), " does not answer"));
  }
  if (!socket && errno != ENOENT && errno != ECONNREFUSED)
    fail(cat("reach sandbox ", quote(name_)));
  // The name may have passed to a sandbox with another policy.
  if (!socket || peer_of(socket.get()).pid != supervisor_pid_) {
    throw SandboxError(cat("sandbox ", quote(name_), " has ended"));
  }
  return socket;
}

Site::Opening Site::open_channel() const {
  if (lasting()) return {std::make_unique<Channel>(dial())};
  Opening opening{Channel::launch()};
  std::unique_lock lock(mutex_);
  const ServeApproval serve = serve_approval_;
  lock.unlock();
  protocol::request::Create create = creation();
  if (!serve) {
    opening.created = opening.channel->post(create);
    return opening;
  }
  create.policy.ask = true;
  const auto created = opening.channel->ask(create).expect<protocol::reply::Created>();
  serve(std::make_shared<Approval>(dial_created(created)));
  return opening;
}

void Site::on_approval(ServeApproval serve) {
  if (lasting()) serve(std::make_shared<Approval>(dial()));
  const std::scoped_lock lock(mutex_);
  std::swap(serve_approval_, serve);  // the old one goes after the lock, since that may wait
}

Fd Site::dial_lasting() const {
  static_cast<void>(watcher());
  return dial();
}

protocol::Message Site::ask(const protocol::Request& request) const {
  return Channel(dial_lasting()).ask(request);
}

void Site::request_close(bool success, Duration grace, bool orderly) {
  const bool over = watcher().settled();
  const std::scoped_lock lock(mutex_);
  if (!success_) success_ = success;
  // A later one can only shorten the grace.
  if (!over) watcher_->post(protocol::request::Kill{grace, *success_, orderly});
}

const Outcome* Site::poll() {
  if (!watcher().settled()) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (outcome_) return &*outcome_;
  Outcome outcome{.reason = ExitReason::Killed, .signal = SIGKILL, .status = 128 + SIGKILL};
  if (!watcher_->failure()) outcome = watcher_->take_result();
  // A limit that did its job is no failure of ours.
  const bool limited = is_resource_limit(outcome.reason);
  if (limited && !policy_.workdir && outcome.status > 128) outcome.error.clear();
  if (policy_.workdir && outcome.reason != ExitReason::Exited && success_.value_or(true)) {
    outcome.error += cat(outcome.error.empty() ? "" : "; ", "sandbox ", quote(name_),
                         " ended before it was closed, so on_exit was not applied to its ",
                         "workspace; see `sandlock list --all`");
  }
  return &outcome_.emplace(std::move(outcome));
}

const Outcome& Site::wait() {
  for (;;) {
    if (const Outcome* outcome = poll()) return *outcome;
    Watches watches;
    watcher_->watch(watches);
    await(std::move(watches));
  }
}

int Site::fd() {
  Watches watches;
  watcher().watch(watches);
  const std::scoped_lock lock(mutex_);
  return poller_.assign(watches);
}

}  // namespace sandlock::client
