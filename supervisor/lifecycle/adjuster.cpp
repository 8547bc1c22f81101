#include "supervisor/lifecycle/adjuster.hpp"

#include <linux/openat2.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "explain/sensitive.hpp"
#include "policy/http_rules.hpp"
#include "policy/options.hpp"
#include "supervisor/limits/cgroup.hpp"

namespace sandlock::supervisor {
namespace {

using rules::Level;
using Texts = std::vector<std::string>;

std::string_view flag_for(Level level) {
  return level == Level::Read ? "-r" : "-w";
}

Texts& grants_in(Policy& policy, Level level) {
  return level == Level::Read ? policy.fs_readable : policy.fs_writable;
}

[[noreturn]] void refuse_change(std::string_view flag, const std::string& value,
                                std::string_view why) {
  throw PolicyError(cat(flag, ' ', quote(value), ": ", why));
}

// False if it was there already.
bool add_once(Texts& list, const std::string& value) {
  const bool is_new = std::ranges::count(list, value) == 0;
  if (is_new) list.push_back(value);
  return is_new;
}

void remove_rule(std::string_view flag, Texts& list, const std::string& value) {
  if (std::erase(list, value) > 0) return;
  Texts quoted;
  for (const std::string& one : list) quoted.push_back(quote(one));
  refuse_change(flag, value,
                cat("the sandbox has no such rule, and only whole rules can be revoked; ",
                    list.empty() ? "it has none of this kind" : "it has " + join(quoted, ", ")));
}

}  // namespace

// As a profile it must imply nothing more: there, denials alone open everything else, and a
// secret's host is open unless a rule names it.
Policy Adjuster::policy() const {
  Policy shown = standing_.policy;
  if (shown.net_allow.empty() && hosts_opened_for_http(shown).empty()) {
    shown.net_deny = shown.http_deny.empty() ? Texts() : Texts{"*"};
  }
  for (const std::string& rule : requests_opened_for_secrets(shown))
    add_once(shown.http_deny, rule);
  if (shown.net_allow_bind.empty() && !ports_opened_by_denials(shown).empty()) {
    shown.net_deny_bind.clear();
  }
  return shown;
}

Adjuster::Adjuster(const Policy& policy, const plan::Plan& plan, InitProcess& init,
                   broker::Broker& broker, broker::Oversight& oversight)
    : plan_(plan),
      brokered_(is_adjustable(policy) ? plan.privacy.brokered.get() : nullptr),
      init_(init),
      broker_(broker),
      oversight_(oversight),
      first_denials_(policy.net_deny) {
  const rules::FileRules& files = plan.rules->files();
  standing_ = {policy, {files.grants(), files.denied(), plan.rules->sockets(), files.excepted()}};
  Policy& own = standing_.policy;
  for (const Level level : {Level::Read, Level::Write}) {
    if (brokered_ == nullptr) break;
    for (std::string& path : grants_in(own, level))
      path = brokered_->map.resolve(absolute_path(path)).path;
  }
  own.unix_allow = plan.rules->sockets();
  // What was implied is written out, so that no change to another rule changes it.
  if (own.net_allow.empty()) own.net_allow = hosts_opened_by_denials(own);
  for (const std::string& rule : requests_opened_for_secrets(policy))
    add_once(own.http_allow, rule);
  if (own.net_allow_bind.empty()) own.net_allow_bind = ports_opened_by_denials(own);
}

void Adjuster::require_no_planted_link(std::string_view flag, const view::Place& place) const {
  for (const std::string& link : place.links) {
    if (!oversight_.rules()
             ->decide(rules::PathAccess{parent_path(link), rules::Operation::Create})
             .allowed())
      continue;
    refuse_change(flag, link,
                  cat("the sandbox could have made this link; if you mean ", quote(place.path),
                      ", name that"));
  }
}

void Adjuster::require_visible(std::string_view flag, const std::string& path) const {
  const rules::Cover cover = brokered_->guards.cover_of(brokered_->map.host(path));
  if (cover >= (flag == "-w" ? rules::Cover::Frozen : rules::Cover::Hidden)) {
    refuse_change(flag, path,
                  cat(confine::flag_of(cover), " covers it, and no grant overrides a guard"));
  }
  if (!brokered_->redirects && plan_.privacy.covers(path)) {
    refuse_change(flag, path, "a private place of this sandbox covers it; grant it at the start");
  }
  if (brokered_->redirects && plan_.privacy.places.contains(path)) {
    refuse_change(flag, path, "the sandbox has a private one in its place; name something in it");
  }
}

Adjuster::Opened Adjuster::open_grant(const std::string& path, Level level) const {
  const std::string_view flag = flag_for(level);
  view::Place place = brokered_->map.resolve(path);
  require_no_planted_link(flag, place);
  require_visible(flag, place.path);
  const Policy& own = standing_.policy;
  if (level == Level::Write && (own.max_memory || own.max_processes || own.max_cpu) &&
      reaches_cgroups(brokered_->map.host(place.path))) {
    refuse_change(flag, path, "the sandbox could lift its own limits there; grant it at the start");
  }
  const int root = init_.root();
  Fd file = open_resolved(root < 0 ? AT_FDCWD : root, place.path, O_PATH,
                          RESOLVE_NO_SYMLINKS | (root < 0 ? 0 : RESOLVE_IN_ROOT));
  if (!file) refuse_change(flag, path, describe_errno(errno));
  if (level == Level::Write && access(fd_link(file.get()).c_str(), W_OK) != 0 && errno == EROFS) {
    refuse_change(flag, path, "it is mounted read-only");
  }
  return {std::move(place), std::move(file), level};
}

void Adjuster::show(const view::Place& place) const {
  if (!brokered_->redirects) return;
  for (const std::string& link : place.links) brokered_->redirects->show(link);
  brokered_->redirects->show(place.path);
}

void Adjuster::commit(Standing next, std::string_view kind, const Policy& change,
                      const broker::Actor& by) {
  oversight_.set_rules(
      std::make_shared<const rules::Rules>(next.policy, next.paths, /*is_literal=*/true));
  standing_ = std::move(next);
  oversight_.events.add(kind, by, {{"rules", protocol::write_policy(change)}});
}

void Adjuster::require_changeable(const Policy& change) const {
  if (brokered_ == nullptr &&
      !(change.fs_readable.empty() && change.fs_writable.empty() && change.unix_allow.empty())) {
    throw PolicyError("only this sandbox's network rules can change; start it with --adjustable");
  }
  if (!change.http_allow.empty() && standing_.policy.http_allow.empty()) {
    throw PolicyError(
        "--http-allow can change only in a sandbox that was started with such a rule");
  }
}

Adjuster::Warnings Adjuster::add(const Policy& change, const broker::Actor& by) {
  require_changeable(change);
  Standing next = standing_;
  Warnings warnings;
  const auto warn_of = [&](std::string_view flag, const std::string& value) {
    const std::string_view risk = explain::risk_of({std::string(flag), value});
    if (!risk.empty()) warnings.push_back(cat(flag, ' ', quote(value), " opens ", risk));
  };
  std::vector<Opened> grants;
  grants.reserve(change.fs_readable.size() + change.fs_writable.size());
  for (const std::string& path : change.fs_readable)
    grants.push_back(open_grant(path, Level::Read));
  for (const std::string& path : change.fs_writable)
    grants.push_back(open_grant(path, Level::Write));
  for (const auto& [place, file, level] : grants) {
    if (add_once(grants_in(next.policy, level), place.path))
      next.paths.grants.push_back({place.path, level});
    warn_of(flag_for(level), place.path);
  }
  std::vector<std::pair<view::Place, broker::AllowedSockets::Entry>> sockets;
  for (const std::string& path : change.unix_allow) {
    const auto& [place, entry] =
        sockets.emplace_back(view::PathMap().resolve(path), broker::AllowedSockets::open(path));
    require_no_planted_link("--unix-allow", place);
    require_visible("--unix-allow", entry.path);
    if (add_once(next.policy.unix_allow, entry.path)) next.paths.sockets.push_back(entry.path);
    warn_of("--unix-allow", entry.path);
  }
  for (const std::string& rule : change.net_allow) {
    if (parse_net_rule(rule).transport == Transport::Udp &&
        !plan_.enforcement.host().has_datagrams()) {
      refuse_change("--net-allow", rule, confine::kNoDatagramsReason);
    }
    add_once(next.policy.net_allow, rule);
  }
  for (const std::string& ports : change.net_allow_bind)
    add_once(next.policy.net_allow_bind, ports);
  for (const std::string& rule : change.http_allow) add_once(next.policy.http_allow, rule);
  next.policy.net_local = next.policy.net_local || change.net_local;

  for (const auto& [place, file, level] : grants) {
    init_.add_grant(file.get(), level);
    show(place);
  }
  for (auto& [place, entry] : sockets) {
    broker_.allowed_sockets().add(std::move(entry));
    show(place);
  }
  commit(std::move(next), "allow", change, by);
  return warnings;
}

Adjuster::Warnings Adjuster::allow(const Policy& given, const broker::Actor& by) {
  return add(as_rule_change(given), by);
}

void Adjuster::set_network(const Policy& given, const broker::Actor& by) {
  if (given != Policy{.net_allow = given.net_allow, .net_deny = given.net_deny}) {
    throw PolicyError("set_network takes only net_allow and net_deny");
  }
  Standing next = standing_;
  next.policy.net_allow = given.net_allow;
  next.policy.net_deny = first_denials_;
  for (const std::string& rule : given.net_deny) add_once(next.policy.net_deny, rule);
  commit(std::move(next), "set_network", given, by);
}

void Adjuster::apply(const rules::Remedy& remedy, const broker::Actor& by) {
  const Option& option = *find_option(remedy.option);
  // It was free of links when the person read it.
  if (option.kind == ValueKind::Path && brokered_->map.resolve(remedy.value).path != remedy.value) {
    refuse_change(option.label(), remedy.value, "it has been replaced by a link since");
  }
  Policy change;
  option.set(change, remedy.value);
  add(change, by);
}

void Adjuster::drop_grant(Standing& next, const std::string& path, Level level) const {
  Texts& listed = grants_in(next.policy, level);
  // The name may have become a link since it was granted.
  const std::string real =
      std::ranges::count(listed, path) > 0 ? path : brokered_->map.resolve(path).path;
  remove_rule(flag_for(level), listed, real);
  const bool stays_written =
      level == Level::Read && std::ranges::count(next.policy.fs_writable, real) > 0;
  const bool stays_read =
      level == Level::Write && std::ranges::count(next.policy.fs_readable, real) > 0;
  // A guard may have made a grant for writing into one for reading.
  std::erase_if(next.paths.grants, [&](const rules::Grant& grant) {
    if (grant.optional || grant.path != real) return false;
    return grant.level == Level::Write ? !stays_written : !stays_read;
  });
}

Adjuster::Warnings Adjuster::revoke(const Policy& given, const broker::Actor& by) {
  Policy change = as_rule_change(given);
  require_changeable(change);
  Standing next = standing_;
  for (const Level level : {Level::Read, Level::Write}) {
    for (const std::string& path : grants_in(change, level)) drop_grant(next, path, level);
  }
  for (const std::string& path : change.unix_allow) {
    const bool is_listed = std::ranges::count(next.policy.unix_allow, path) > 0;
    remove_rule("--unix-allow", next.policy.unix_allow,
                is_listed ? path : view::PathMap().resolve(path).path);
  }
  next.paths.sockets = next.policy.unix_allow;
  for (const std::string& rule : change.net_allow)
    remove_rule("--net-allow", next.policy.net_allow, rule);
  for (const std::string& ports : change.net_allow_bind) {
    remove_rule("--net-allow-bind", next.policy.net_allow_bind, ports);
  }
  for (const std::string& rule : change.http_allow) {
    remove_rule("--http-allow", next.policy.http_allow, rule);
    if (next.policy.http_allow.empty()) {
      refuse_change("--http-allow", rule, "without the last such rule, every request would pass");
    }
    const rules::Rules after(next.policy, {}, /*is_literal=*/true);
    const auto port = parse_http_pattern(rule).place.port;
    if (port && !after.http().filters(*port) && after.network().may_reach(*port)) {
      refuse_change(
          "--http-allow", rule,
          "its port would stay open with no filter; first revoke the --net-allow that opens it");
    }
  }
  commit(std::move(next), "revoke", change, by);

  Warnings warnings{"files, connections and listeners that are open already stay open"};
  for (const Level level : {Level::Read, Level::Write}) {
    const auto operation = level == Level::Read ? rules::Operation::Read : rules::Operation::Write;
    for (const std::string& path : grants_in(change, level)) {
      const std::string real = brokered_->map.resolve(path).path;
      if (!oversight_.rules()->decide(rules::PathAccess{real, operation, {}, true}).allowed())
        continue;
      warnings.push_back(cat(quote(real), " can still be ",
                             level == Level::Read ? "read" : "written",
                             ", by another grant or a default one"));
    }
  }
  if (!change.net_allow.empty() && !hosts_opened_for_http(standing_.policy).empty()) {
    warnings.emplace_back("the hosts of --secret and --http-allow stay open");
  }
  return warnings;
}

}  // namespace sandlock::supervisor
