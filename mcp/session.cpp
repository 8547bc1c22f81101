#include "mcp/session.hpp"

#include <nlohmann/json.hpp>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/options.hpp"
#include "protocol/values.hpp"

namespace sandlock::mcp {
namespace {

constexpr size_t kMostSnapshots = 50;
constexpr std::chrono::milliseconds kNoGrace{0};

void discard_if_unneeded(const std::string& name) try {
  discard_workspace(name);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): something stands on it; it will expire
}

}  // namespace

Session::Session(Policy policy, const std::string& name) : policy_(std::move(policy)) {
  if (policy_.workdir || policy_.from_snapshot || policy_.workspace) {
    keeps_by_default_ = !policy_.on_exit && !policy_.workspace;
    policy_.on_exit = policy_.on_exit.value_or(BranchAction::Keep);
    policy_.on_error = policy_.on_error.value_or(*policy_.on_exit);
  }
  sandbox_ = std::make_shared<Sandbox>(Sandbox::start(policy_, name));
  paths_ = resolve_paths();
}

std::shared_ptr<Sandbox> Session::sandbox() {
  const std::scoped_lock lock(mutex_);
  return sandbox_;
}

Session::Resolutions Session::resolve_paths() const {
  Resolutions found;
  for (const Option& option : policy_options()) {
    for (const std::string& value : option.get(policy_)) {
      if (option.kind == ValueKind::Path || option.kind == ValueKind::Pattern) {
        found[value] = real_path(value);
      } else if (option.kind == ValueKind::Mount) {
        const std::string host = parse_mount(value).host;
        found[host] = real_path(host);
      }
    }
  }
  return found;
}

// A new sandbox reads each path anew, and the model may have put a link in its place.
void Session::require_same_paths() const {
  for (const auto& [path, now] : resolve_paths()) {
    if (now == paths_.at(path)) continue;
    throw PolicyError(
        cat("the policy names ", quote(path), ", which no longer leads where it did"));
  }
}

// With the rules of now, or a restore would undo the user's `sandlock revoke`.
Policy Session::policy_from(const std::string& snapshot) const {
  const auto live = protocol::Json::parse(sandbox_->inspect());
  if (live.at("state") != "running") throw SandboxError("the user has paused or ended the sandbox");
  Policy policy = policy_;
  if (has_adjustable_network(policy)) {
    const Policy standing = protocol::read_policy(live.at("policy"));
    for (const std::string_view name : words(kAdjustableOptions)) {
      const auto member = std::get<std::vector<std::string> Policy::*>(find_option(name)->member);
      policy.*member = standing.*member;
    }
    policy.net_deny = standing.net_deny;
  }
  policy.from_snapshot = snapshot;
  policy.workspace.reset();
  policy.image.reset();  // its tag may have moved
  return policy;
}

void Session::snapshot(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  if (snapshots_.size() >= kMostSnapshots) {
    throw PolicyError(cat("a session can take ", kMostSnapshots, " snapshots, and this one has"));
  }
  labels_[label] = snapshots_.emplace_back(sandbox_->snapshot());
}

void Session::restore(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  if (!labels_.contains(label)) {
    std::vector<std::string> known;
    for (const auto& [each, snapshot] : labels_) known.push_back(quote(each));
    throw PolicyError(cat("there is no such snapshot; ",
                          known.empty() ? "none was taken" : "there are " + join(known, ", ")));
  }
  const Policy policy = policy_from(labels_.at(label));
  require_same_paths();
  const Outcome ended = sandbox_->close(/*success=*/true, kNoGrace);
  require_same_paths();  // again, now that nothing can change them

  // The work since then gives up its name, and stays as a snapshot until the new sandbox is up.
  std::string undone;
  if (!ended.workspace.empty()) {
    undone = snapshot_workspace(ended.workspace);
    discard_workspace(ended.workspace);
  }
  try {
    sandbox_ = std::make_shared<Sandbox>(Sandbox::start(policy, sandbox_->name()));
  } catch (const Error& error) {
    if (undone.empty()) throw;
    throw SandboxError(cat(error.what(), "; the work is in the snapshot ", quote(undone)));
  }
  if (!undone.empty()) discard_if_unneeded(undone);
}

std::vector<std::string> Session::close() {
  const std::scoped_lock lock(mutex_);
  const Outcome outcome = sandbox_->close(/*success=*/true, kNoGrace);
  std::vector<std::string> notes = outcome.warnings;
  const std::string& kept = outcome.workspace;
  if (!kept.empty() && keeps_by_default_ && policy_.workdir && !policy_.image &&
      outcome.changes.empty()) {
    discard_if_unneeded(kept);
  } else if (!kept.empty()) {
    notes.push_back(
        cat("the workspace is kept as ", quote(kept), "; see `sandlock diff ", kept, '`'));
  }
  std::for_each(snapshots_.rbegin(), snapshots_.rend(), discard_if_unneeded);
  return notes;
}

}  // namespace sandlock::mcp
