#include "plan/plan.hpp"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "policy/units.hpp"
#include "sandlock/error.hpp"
#include "view/guards.hpp"
#include "view/probe.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::plan {
namespace {

using rules::Level;
using view::Draft;

// What a sandbox sees and may touch.
struct Files {
  rules::ResolvedPaths paths;
  confine::View view;
  std::string cwd;
  std::string tmpdir;  // $TMPDIR as seen inside; empty if there is none
  std::vector<std::string> warnings;
};

// The first option that needs a namespace whatever is granted; null if there is none.
const char* namespace_option(const Policy& policy) {
  if (policy.isolate) return "--isolate";
  if (policy.workdir) return "--workdir";
  if (policy.chroot) return "--chroot";
  if (!policy.fs_mount.empty()) return "--fs-mount";
  return policy.uid || policy.gid ? "--user" : nullptr;
}

// An overlay shows one file system, and a commit must not write into another.
void refuse_mounts_below(const std::string& folder) {
  std::string escaped;
  for (const char letter : folder) {
    const bool special = std::string_view(" \t\n\\").find(letter) != std::string_view::npos;
    escaped += special ? octal_escape(letter) : cat(letter);
  }
  const std::string table = read_file("/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() > 4 && fields[4] != escaped && is_within(fields[4], escaped)) {
      throw PolicyError(cat("--workdir ", quote(folder), " holds the mount point ",
                            quote(fields[4]), "; choose a folder with none below it"));
    }
  }
}

void choose_tmpdir(Draft& draft, const std::string& private_folder) {
  if (!draft.tmpdir.empty()) return;
  std::vector<std::string> aliases;
  if (!private_folder.empty()) aliases = draft.map.aliases(private_folder);
  if (!aliases.empty()) {
    draft.tmpdir = aliases.front();
    draft.grants.push_back({draft.tmpdir, Level::Write, true});
  } else {
    draft.tmpdir = "/tmp";  // a mount has covered the private folder
  }
}

void choose_identity(const Policy& policy, confine::View& planned) {
  if (policy.uid || policy.gid) {
    planned.identity = {static_cast<uid_t>(policy.uid.value_or(geteuid())),
                        static_cast<gid_t>(policy.gid.value_or(getegid())), geteuid(), getegid()};
  } else if (namespace_flags(planned) != 0) {
    planned.identity = view::identity_for_mounting();
  }
}

void plan_workspace(const Setting& setting, Draft& draft, view::Guards& guards) {
  workspace::Record record{.folder = draft.map.host(draft.workdir->path),
                           .guards = guards.patterns()};
  refuse_mounts_below(record.folder);
  record.aliases = draft.map.aliases(record.folder);
  if (!setting.tmpdir.empty() && is_within(setting.tmpdir, record.folder)) {
    record.guards.push_back(setting.tmpdir);
  }
  const std::vector<std::string> stores = workspace::Workspace::stores();
  for (const std::string& store : stores) {
    std::ranges::move(draft.map.aliases(store), std::back_inserter(record.guards));
  }
  // Guards may use the host's name too, unless that means another folder inside.
  if (!draft.map.resolve(record.folder).exists()) record.aliases.push_back(record.folder);

  const workspace::Record made = setting.make_workspace(std::move(record));
  draft.view.overlay = {made.folder, made.upper(), made.work()};
  for (const std::string& store : stores) guards.shield(store);
  guards.shield(made.layer);
}

Files plan_changed_view(const Policy& policy, const Setting& setting) {
  Draft draft(policy);
  choose_tmpdir(draft, setting.tmpdir);
  view::Guards guards(policy, draft);
  if (draft.workdir) plan_workspace(setting, draft, guards);
  const char* option = namespace_option(policy);
  guards.apply(/*mounting=*/option != nullptr);
  view::plan_mounts(policy, draft);
  if (policy.isolate) draft.view.hostname = setting.name;
  choose_identity(policy, draft.view);
  if (option == nullptr) option = draft.view.hidden.empty() ? "--fs-protect" : "--fs-deny";
  draft.view.option = option;

  Files files{.paths = {std::move(draft.grants), guards.denied()},
              .view = std::move(draft.view),
              .warnings = std::move(draft.warnings)};
  if (policy.cwd || namespace_flags(files.view) != 0) files.cwd = draft.cwd;
  if (!policy.no_defaults || policy.isolate) files.tmpdir = draft.tmpdir;
  return files;
}

Files plan_hosts_view(const Policy& policy, const std::string& tmpdir) {
  Files files{.paths = {confine::requested_grants(policy)}, .tmpdir = tmpdir};
  std::vector<rules::Grant>& grants = files.paths.grants;
  if (!policy.no_defaults) {
    // Landlock follows their links itself, so only --explain need pay for that.
    std::ranges::move(policy.explain ? confine::follow_links(confine::default_grants())
                                     : confine::default_grants(),
                      std::back_inserter(grants));
  }
  if (!tmpdir.empty()) grants.push_back({tmpdir, Level::Write});
  if (policy.cwd) files.cwd = absolute_path(*policy.cwd);
  return files;
}

// Whether read-only mounts alone keep chmod and its kin from everything outside the grants.
bool mounts_guard_metadata(const Policy& policy, const confine::View& planned) {
  return policy.isolate && std::ranges::none_of(planned.mounts, [](const confine::Mount& mount) {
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
  // The C library then asks its name server over TCP.
  if (network.connects()) set_variables(plan.environment, Environment{"RES_OPTIONS=use-vc"});
}

}  // namespace

bool changes_view(const Policy& policy) {
  return namespace_option(policy) != nullptr || !policy.fs_denied.empty() ||
         !policy.fs_protected.empty();
}

// A private view has a tmpfs for it.
bool needs_host_tmpdir(const Policy& policy) {
  return !policy.no_defaults && !policy.isolate && !policy.chroot;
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
      .environment = sandbox_environment(policy, files.tmpdir, files.cwd),
      .cwd = files.cwd,
      .warnings = std::move(files.warnings)};
  if (mounts_guard_metadata(policy, plan.view) && !setting.host_streams) {
    plan.filter.traits &= ~confine::kTrapMetadata;
  }
  if (const std::string hint = missing_unit_hint(policy.max_memory.value_or(UINT64_MAX));
      !hint.empty()) {
    plan.warnings.push_back(cat("no program fits in --max-memory ", *policy.max_memory, hint));
  }
  if (!host.has_datagrams()) do_without_datagrams(plan);
  return plan;
}

}  // namespace sandlock::plan
