#include "mcp/session.hpp"

#include <sys/stat.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/path.hpp"
#include "base/text.hpp"
#include "client/site.hpp"
#include "policy/checks.hpp"
#include "policy/http_rules.hpp"
#include "policy/options.hpp"
#include "protocol/values.hpp"

namespace sandlock::mcp {
namespace {

constexpr size_t kMostSnapshots = 50;
constexpr size_t kLongestStem = 40;  // of a name that gets a suffix
constexpr std::chrono::milliseconds kNoGrace{0};

void discard_if_unneeded(const std::string& name) try {
  discard_workspace(name);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): something stands on it; it will expire
}

std::vector<std::string> paths_of(const Policy& policy) {
  std::vector<std::string> paths;
  for (const Option& option : policy_options()) {
    for (const std::string& value : option.get(policy)) {
      if (option.kind == ValueKind::Path || option.kind == ValueKind::Pattern)
        paths.push_back(value);
      if (option.kind == ValueKind::Mount) paths.push_back(parse_mount(value).host);
    }
  }
  return paths;
}

// Unlike `close`, it gives the outcome of one that went over a limit, or that the user has ended.
Outcome end_sandbox(Sandbox& sandbox) {
  sandbox.request_close(/*success=*/true, kNoGrace);
  return client::site_of(sandbox).wait();
}

// A live sandbox has such rules written out, so one that is implied again was revoked.
void revoke_what_is_implied(Sandbox& sandbox, const Policy& policy) {
  Policy implied;
  if (policy.net_allow.empty()) implied.net_allow = hosts_opened_by_denials(policy);
  if (policy.net_allow_bind.empty()) implied.net_allow_bind = ports_opened_by_denials(policy);
  implied.http_allow = requests_opened_for_secrets(policy);
  for (auto* rules : {&implied.net_allow, &implied.http_allow}) {
    const std::set once(rules->begin(), rules->end());
    rules->assign(once.begin(), once.end());
  }
  if (implied != Policy()) sandbox.revoke(implied);
}

// What tells apart the files that a new sandbox runs unconfined, which may lie in a grant.
std::string stamp_programs() {
  std::string stamp;
  const auto add = [&](const std::string& path) {
    struct stat info{};
    stat(path.c_str(), &info);
    stamp += cat(path, ' ', info.st_ino, ' ', info.st_ctim.tv_sec, '.', info.st_ctim.tv_nsec, '\n');
  };
  const std::string program = real_path(environment("SANDLOCK_PROGRAM").value_or("")).value_or("/");
  add(program);
  add(join_path(parent_path(program), "sandlock-proxy"));
  add(join_path(parent_path(program), "../libexec/sandlock/sandlock-proxy"));
  return stamp;
}

}  // namespace

Session::Session(Policy policy, const std::string& name)
    : policy_(std::move(policy)), programs_(stamp_programs()) {
  if (policy_.workdir || policy_.from_snapshot || policy_.workspace) {
    keeps_by_default_ = !policy_.on_exit && !policy_.workspace;
    policy_.on_exit = policy_.on_exit.value_or(BranchAction::Keep);
    policy_.on_error = policy_.on_error.value_or(*policy_.on_exit);
  }
  sandbox_ = std::make_shared<Sandbox>(Sandbox::start(policy_, name));
  for (const Policy& each : {policy_, standing_policy()}) {
    for (const std::string& path : paths_of(each)) first_paths_[path] = real_path(path);
  }
}

std::shared_ptr<Sandbox> Session::sandbox() {
  const std::scoped_lock lock(mutex_);
  return sandbox_;
}

// A new sandbox reads each path anew, and the model may have put a link in its place. Of one that
// the user has allowed since, we know only the name, so that must be its real one.
void Session::require_same_paths(const Policy& policy) const {
  for (const std::string& path : paths_of(policy)) {
    const auto first = first_paths_.find(path);
    if (real_path(path) == (first == first_paths_.end() ? path : first->second)) continue;
    throw PolicyError(
        cat("the policy names ", quote(path), ", which no longer leads where it did"));
  }
}

void Session::require_same_programs() const {
  if (stamp_programs() == programs_) return;
  throw PolicyError("sandlock's own programs have changed since this session began");
}

// With the rules of now, or a restore would undo the user's `sandlock revoke`.
Policy Session::standing_policy() const {
  const auto live = protocol::Json::parse(sandbox_->inspect());
  if (live.at("state") != "running") throw SandboxError("the user has paused or ended the sandbox");
  Policy policy = policy_;
  if (has_adjustable_network(policy)) {
    const Policy standing = protocol::read_policy(live.at("policy"));
    for (const std::string_view name : words(kAdjustableOptions)) {
      const auto member = std::get<std::vector<std::string> Policy::*>(find_option(name)->member);
      policy.*member = standing.*member;
    }
    // With nothing left to narrow, it shows no denials. They must hold for a later `allow`.
    if (!policy.net_allow.empty()) policy.net_deny = standing.net_deny;
  }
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
    known.reserve(labels_.size());
    for (const auto& [each, snapshot] : labels_) known.push_back(quote(each));
    throw PolicyError(cat("there is no such snapshot; ",
                          known.empty() ? "none was taken" : "there are " + join(known, ", ")));
  }
  require_same_programs();
  if (!next_policy_) take_down();
  // Again, now that nothing can change them.
  require_same_programs();
  require_same_paths(*next_policy_);
  next_policy_->from_snapshot = labels_.at(label);
  auto next = std::make_shared<Sandbox>(Sandbox::start(*next_policy_, sandbox_->name()));
  if (has_adjustable_network(policy_)) revoke_what_is_implied(*next, *next_policy_);
  sandbox_ = std::move(next);
  next_policy_.reset();
  if (!undone_.empty()) discard_if_unneeded(std::exchange(undone_, {}));
}

// The work must give up the sandbox's name, and stays as a snapshot until the next one is up.
void Session::take_down() {
  Policy policy = standing_policy();
  require_same_paths(policy);
  const std::string kept = end_sandbox(*sandbox_).workspace;
  if (!kept.empty()) {
    undone_ =
        snapshot_workspace(kept, cat(kept.substr(0, kLongestStem), ".undone-", random_letters(6)));
    discard_workspace(kept);
  }
  next_policy_ = std::move(policy);
}

std::vector<std::string> Session::close() {
  const std::scoped_lock lock(mutex_);
  if (next_policy_) {
    std::vector<std::string> notes{"a restore failed; `sandlock run --from` goes on in a snapshot"};
    if (!undone_.empty()) notes.push_back(cat(quote(undone_), " has the work as it was then"));
    for (const auto& [label, snapshot] : labels_) {
      notes.push_back(cat(quote(snapshot), " is the model's ", quote(label), ", for 7 days"));
    }
    return notes;
  }
  const Outcome outcome = end_sandbox(*sandbox_);
  std::vector<std::string> notes = outcome.warnings;
  const std::string& kept = outcome.workspace;
  if (kept.empty() && !outcome.error.empty()) notes.push_back(outcome.error);
  if (!kept.empty() && keeps_by_default_ && policy_.workdir && !policy_.image &&
      outcome.changes.empty() && outcome.error.empty()) {
    discard_if_unneeded(kept);
  } else if (!kept.empty()) {
    notes.push_back(
        cat("the workspace is kept as ", quote(kept), "; see `sandlock diff ", kept, '`'));
  }
  std::for_each(snapshots_.rbegin(), snapshots_.rend(), discard_if_unneeded);
  return notes;
}

}  // namespace sandlock::mcp
