#include "plan/plan.hpp"

#include <sys/random.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "plan/trust_plan.hpp"
#include "plan/view_plan.hpp"
#include "policy/http_rules.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"
#include "project/project.hpp"
#include "sandlock/error.hpp"
#include "view/probe.hpp"

namespace sandlock::plan {
namespace {

// Whether read-only mounts alone keep chmod and its kin from everything outside the grants.
bool mounts_guard_metadata(const confine::View& planned) {
  return planned.read_only && std::ranges::none_of(planned.mounts, [](const confine::Mount& mount) {
           return mount.kind == confine::Mount::Kind::Proc && !mount.read_only;
         });
}

void do_without_datagrams(Plan& plan) {
  const rules::NetworkRules& network = plan.rules->network();
  if (network.names_udp()) {
    throw PolicyError(cat("--net-allow udp://: ", confine::kNoDatagramsReason));
  }
  if (network.covers_udp()) {
    plan.warnings.push_back(cat("only TCP is open: ", confine::kNoDatagramsReason));
  }
}

bool could_write_audit(const Policy& policy) {
  return policy.audit && std::ranges::any_of(policy.fs_writable, [&](const std::string& path) {
           const auto real = real_path(path);
           return real && is_within(audit_path(policy), *real);
         });
}

// The C library's defaults give up on a name long before a person has answered.
void set_resolver_options(const Policy& policy, const confine::Host& host, Plan& plan) {
  std::vector<std::string> options;
  if (!host.has_datagrams() &&
      (plan.rules->network().connects() || has_adjustable_network(policy))) {
    options.emplace_back("use-vc");  // it then asks its name server over TCP
  }
  if (policy.ask) options.emplace_back("timeout:30");
  if (options.empty()) return;
  constexpr std::string_view kName = "RES_OPTIONS=";
  for (const std::string& text : plan.environment) {
    if (text.starts_with(kName)) options.insert(options.begin(), text.substr(kName.size()));
  }
  set_variables(plan.environment, Environment{cat(kName, join(options, " "))});
}

void hand_files_to_broker(const Policy& policy, Plan& plan) {
  const view::Brokered& brokered = *plan.privacy.brokered;
  plan.filter.traits |= confine::kBrokerFiles | confine::kTrapMetadata;
  const bool lacks_ipc = policy.as_project && namespace_flags(plan.view) == 0;
  if (brokered.redirects || lacks_ipc) plan.filter.traits |= confine::kBrokerPlaces;
  if (brokered.redirects || policy.as_project || brokered.guards.hides_any()) {
    plan.filter.traits |= confine::kTrapLookups;
  }
  // The kernel would write a core file under a name that nobody has judged.
  plan.restraints.limits.resources.emplace_back(RLIMIT_CORE, 0);
}

}  // namespace

bool Privacy::covers(const std::string& path) const {
  const auto holds_it = [&](const std::string& folder) { return is_within(path, folder); };
  return std::ranges::any_of(places, holds_it) && std::ranges::none_of(grants, holds_it);
}

bool Privacy::holds_grant(const std::string& folder) const {
  return std::ranges::any_of(grants,
                             [&](const std::string& one) { return is_within(one, folder); });
}

bool Privacy::conceals(const std::string& path) const {
  if (brokered && brokered->guards.cover_of(path) >= rules::Cover::Hidden) return true;
  return std::ranges::any_of(concealed, [&](const std::string& one) {
    return is_within(path, one) || is_within(one, path);
  });
}

std::string audit_path(const Policy& policy) {
  const std::string path = absolute_path(policy.audit.value_or(""));
  return join_path(real_path(parent_path(path)).value_or(parent_path(path)), last_name(path));
}

bool changes_view(const Policy& policy) {
  return namespace_option(policy) != nullptr || !policy.fs_denied.empty() ||
         !policy.fs_hidden.empty() || !policy.fs_protected.empty() || policy.fs_broker ||
         is_adjustable(policy) || could_write_audit(policy) || !policy.http_inject_ca.empty();
}

// A private view has a tmpfs for it, and the broker may need one of its own.
bool needs_host_tmpdir(const Policy& policy) {
  return (!policy.no_defaults || changes_view(policy) || needs_proxy(policy)) && !policy.isolate &&
         !has_own_root(policy);
}

std::optional<Policy> plain_project(const Policy& policy) {
  if (!policy.as_project) return std::nullopt;
  Policy plain = policy;
  plain.as_project = plain.private_home = plain.net_private = false;
  std::ranges::move(std::exchange(plain.home_caches, {}), std::back_inserter(plain.fs_readable));
  if (changes_view(plain) || !project::has_nothing_to_guard(absolute_path(".")))
    return std::nullopt;
  return plain;
}

rules::Rules plain_rules(const Policy& policy) {
  return rules::Rules(policy, plan_hosts_view(policy, "").paths);
}

Plan make_plan(const Policy& policy, const confine::Host& host, const Setting& setting) {
  const confine::Enforcement enforcement(policy, host, /*supervised=*/true);
  confine::require_exec(policy);
  Files files = changes_view(policy) ? plan_changed_view(policy, setting)
                                     : plan_hosts_view(policy, setting.tmpdir);
  for (const std::string& path : policy.unix_allow) {
    files.paths.sockets.push_back(real_path(path).value_or(path));
  }
  const auto compiled = std::make_shared<const rules::Rules>(policy, std::move(files.paths));
  Plan plan{
      .rules = compiled,
      .enforcement = enforcement,
      .filter = enforcement.filter(compiled->needs()),
      .restraints = {confine::ProcessLimits::from(policy), confine::make_denial_filter(policy)},
      .view = std::move(files.view),
      .privacy = std::move(files.privacy),
      .environment = sandbox_environment(policy, files.tmpdir, files.cwd, files.unset,
                                         setting.image_environment),
      .cwd = files.cwd,
      .warnings = std::move(files.warnings),
      .grants_programs = !policy.no_defaults};
  const bool names_terminal = plan.privacy.places.contains("/dev/pts");
  // The broker also spares root in an image the owners that it cannot give.
  const bool is_images_root = policy.image && policy.uid == 0;
  if (mounts_guard_metadata(plan.view) && !setting.host_streams && !is_images_root &&
      (names_terminal || !setting.host_terminal)) {
    plan.filter.traits &= ~confine::kTrapMetadata;
  }
  if (plan.privacy.brokered) hand_files_to_broker(policy, plan);
  if (!plan.view.overlays.empty() && !plan.privacy.brokered) plan.filter.traits |= confine::kLayers;
  if (plan.privacy.project) plan.filter.traits |= confine::kProject;
  if (policy.explain) {
    if (plan.privacy.shows_programs) plan.filter.traits |= confine::kTrapLookups;
    plan.can_isolate = !view::try_isolation("--isolate");
  }
  if (const std::string hint = missing_unit_hint(policy.max_memory.value_or(UINT64_MAX));
      !hint.empty()) {
    plan.warnings.push_back(cat("no program fits in --max-memory ", *policy.max_memory, hint));
  }
  const bool aborts =
      policy.on_exit == BranchAction::Abort || policy.on_error == BranchAction::Abort;
  if (aborts && !policy.workdir && !policy.fs_writable.empty()) {
    plan.warnings.emplace_back(kNothingToAbort);
  }
  if (!host.has_datagrams()) do_without_datagrams(plan);
  set_resolver_options(policy, host, plan);
  if (needs_proxy(policy)) plan_trust(policy, files.own_folder, plan);
  if (plan.privacy.brokered || records_files(policy)) {
    check(getrandom(&plan.restraints.mark, sizeof plan.restraints.mark, 0), "get random bytes");
  }
  return plan;
}

}  // namespace sandlock::plan
