#include "plan/view_plan.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <ranges>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "plan/broker_plan.hpp"
#include "plan/home_plan.hpp"
#include "plan/trust_plan.hpp"
#include "policy/http_rules.hpp"
#include "policy/options.hpp"
#include "project/project.hpp"
#include "sandlock/error.hpp"
#include "view/guards.hpp"
#include "view/probe.hpp"
#include "view/stand_ins.hpp"
#include "workspace/store.hpp"

namespace sandlock::plan {
namespace {

using confine::Cover;
using rules::Level;
using view::Draft;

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

// Without the defaults, it holds only the proxy's certificates.
Level tmpdir_level(const Policy& policy) {
  return policy.no_defaults ? Level::Read : Level::Write;
}

void choose_tmpdir(const Policy& policy, const std::string& private_folder, Draft& draft) {
  if (!draft.tmpdir.empty()) return;
  std::vector<std::string> aliases;
  if (!private_folder.empty()) aliases = draft.map.aliases(private_folder);
  if (!aliases.empty()) {
    draft.tmpdir = aliases.front();
    draft.grants.push_back({draft.tmpdir, tmpdir_level(policy), true});
  } else if (needs_proxy(policy)) {
    throw PolicyError(
        has_own_root(policy)
            ? "the proxy's certificates need a private /tmp; drop --no-defaults"
            : "--fs-mount covers the folder for the proxy's certificates; set TMPDIR to another");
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

// A guard may name part of the workdir by a mount that shows it elsewhere.
void add_patterns_through_mounts(const Draft& draft, const view::Place& workdir,
                                 std::vector<std::string>& patterns) {
  const std::string folder = draft.map.host(workdir.path);
  const std::vector<std::string> given = patterns;
  for (const auto& [inside, source] : draft.map.shown()) {
    if (source == folder || !is_within(source, folder) || inside == "/") continue;
    const std::string base = escape_glob(rebase(source, folder, workdir.path));
    for (const std::string& pattern : given) {
      for (const std::string& rest : pattern_remainders(pattern, inside)) {
        if (!rest.empty()) patterns.push_back(join_path(base, rest));
      }
    }
  }
}

// The project's folder, and what a commit must not write in it.
workspace::Record describe_project(const Setting& setting, const Draft& draft,
                                   const view::Place& workdir, const view::Guards& guards) {
  const std::string folder = draft.map.host(workdir.path);
  if (!setting.origin.root.empty() && is_within(folder, setting.origin.root)) {
    throw PolicyError("--workdir names a folder of the image, all of which is copy-on-write");
  }
  refuse_mounts_below(folder);
  workspace::Guards kept{guards.patterns(), draft.map.aliases(folder),
                         guards.exceptions().patterns()};
  if (!setting.tmpdir.empty() && is_within(setting.tmpdir, folder)) {
    kept.patterns.push_back(setting.tmpdir);
  }
  for (const std::string& store : workspace::all_stores()) {
    std::ranges::move(draft.map.aliases(store), std::back_inserter(kept.patterns));
  }
  // Guards may use the host's name too, unless that means another folder inside. What an image has
  // there must have no say.
  if (!setting.origin.root.empty() || !draft.map.resolve(folder).exists()) {
    kept.aliases.push_back(folder);
  }
  add_patterns_through_mounts(draft, workdir, kept.patterns);
  return {.folder = folder, .guards = {std::move(kept)}};
}

void shield_stores(const workspace::Record& made, view::Guards& guards) {
  const auto guards_the_image = [&] {
    return !made.root.empty() &&
           std::ranges::any_of(guards.paths_with(Cover::Frozen),
                               [&](const auto& path) { return is_within(path, made.root); });
  };
  const bool was_guarded = guards_the_image();
  for (const std::string& store : workspace::all_stores()) guards.shield(store);
  guards.shield(made.layer.path);
  for (const workspace::Layer& layer : made.below) guards.shield(layer.path);
  if (made.root.empty()) return;
  guards.shield(parent_path(made.root));
  guards.unshield(made.root);
  // A shield takes the place of every guard below it.
  if (was_guarded && !guards_the_image()) {
    throw PolicyError(cat("a guard on the image's files cannot hold beside a writable grant that ",
                          "holds ", quote(parent_path(parent_path(made.root))), "; grant less"));
  }
}

void plan_workspace(const Setting& setting, Draft& draft, view::Guards& guards) {
  using workspace::Side;
  workspace::Record record;
  if (draft.workdir) record = describe_project(setting, draft, *draft.workdir, guards);
  record.root = setting.origin.root;
  const workspace::Record made = setting.make_workspace(record);
  // The project first, since the image may be stored in it.
  for (const Side side : {Side::Project, Side::Root}) {
    if (!made.layer.has(side)) continue;
    confine::Overlay overlay{made.lower(side), made.layer.upper(side), made.layer.work(side)};
    for (const workspace::Layer& layer : made.below) {
      if (layer.has(side)) overlay.between.push_back(layer.upper(side));
    }
    draft.view.overlays.push_back(std::move(overlay));
  }
  shield_stores(made, guards);
}

// The names inside of what mounts keep in place.
std::vector<std::string> find_fixed(const Draft& draft) {
  std::vector<std::string> fixed;
  const auto add = [&](const std::string& host) {
    std::ranges::move(draft.map.aliases(host), std::back_inserter(fixed));
  };
  std::ranges::for_each(draft.view.pinned, add);
  std::ranges::for_each(draft.view.covers | std::views::keys, add);
  std::ranges::for_each(draft.view.stand_ins | std::views::keys, add);
  for (const confine::Mount& mount : draft.view.mounts) fixed.push_back(mount.path);
  return fixed;
}

// The option to blame if the host refuses namespaces.
std::string option_in_need(const Policy& policy, const confine::View& planned) {
  if (const char* option = namespace_option(policy)) return option;
  Cover strictest = Cover::Frozen;
  for (const auto& [path, cover] : planned.covers) strictest = std::max(strictest, cover);
  return std::string(confine::flag_of(strictest));
}

void choose_namespaces(const Policy& policy, const Setting& setting, confine::View& planned) {
  // A grant that comes later could not be written.
  planned.read_only = (policy.isolate || policy.as_project) && !is_adjustable(policy);
  // Whoever allows System V IPC by name means the host's.
  planned.own_ipc =
      policy.isolate ||
      (policy.as_project && std::ranges::count(policy.extra_allow_syscalls, "sysv_ipc") == 0);
  if (policy.isolate) planned.hostname = setting.name;
}

// What keeps the guards, and what gives the private places.
enum class Means : std::uint8_t { Mounts, BrokerAndMounts, Broker };

Files plan_by(Means means, const Policy& policy, const Setting& setting) {
  Draft draft(policy, setting.origin);
  draft.by_name = means != Means::Mounts;
  if (means == Means::Broker) draft.tmpdir.clear();  // the kernel must find it by itself
  if (!policy.no_defaults || needs_proxy(policy)) {
    choose_tmpdir(policy, means == Means::Broker ? brokered_tmpdir(setting.tmpdir) : setting.tmpdir,
                  draft);
  }
  view::Guards guards(policy, draft);
  Files files;
  Privacy& privacy = files.privacy;
  if (policy.as_project) privacy.project = std::make_shared<project::Project>(draft, guards);
  privacy.home = plan_home(draft, guards);
  files.unset = stray_variables(draft);
  if (privacy.project && privacy.home) {
    plan_git_config(policy, *privacy.home, draft, guards);
    files.unset.emplace_back("GIT_CONFIG_GLOBAL");
  }
  put_home_files(policy, privacy.home.get());
  if (!draft.by_name || means == Means::Broker) warn_of_guarded_home_files(policy, draft);
  if (policy.audit) guards.seal(audit_path(policy));
  if (draft.workdir || policy.image) plan_workspace(setting, draft, guards);
  view::Brokered brokered;
  if (draft.by_name) {
    brokered = plan_guards_by_name(policy, draft, guards, privacy.project.get());
  } else {
    guards.apply(/*mounting=*/namespace_option(policy) != nullptr);
  }
  if (means != Means::Broker) choose_namespaces(policy, setting, draft.view);
  if (means == Means::Broker) drop_closed_places(draft, guards);
  view::plan_mounts(policy, draft);
  plan_injected_bundles(policy, setting, means != Means::Broker, draft, guards);

  if (!has_own_root(policy)) privacy.places = draft.private_places;
  for (const rules::Grant& grant : draft.grants) {
    if (!draft.private_places.contains(grant.path)) privacy.grants.push_back(grant.path);
  }
  if (means == Means::Broker) {
    redirect_places(draft, setting.tmpdir, brokered);
  } else {
    choose_identity(policy, draft.view);
    view::add_stand_ins(policy, draft);
    privacy.own_terminals = draft.private_places.contains("/dev/pts");
  }
  draft.view.option = option_in_need(policy, draft.view);
  privacy.own_root = has_own_root(policy);
  if (!draft.view.overlays.empty()) privacy.fixed = find_fixed(draft);
  privacy.shows_programs = !privacy.own_root && (policy.as_project || policy.private_home);
  privacy.concealed = guards.paths_with(Cover::Hidden);
  files.paths = {std::move(draft.grants), guards.paths_with(Cover::Denied), {}, guards.open()};
  if (draft.by_name) {
    // Only the guards know of a private place, or of an exception that comes to exist.
    if (!policy.fs_excepted.empty() || brokered.redirects) files.paths.denied.clear();
    if ((namespace_flags(draft.view) & CLONE_NEWNS) == 0)
      brokered.empty_folder = make_empty_folder(setting.tmpdir);
    privacy.brokered = std::make_shared<const view::Brokered>(std::move(brokered));
  }
  files.view = std::move(draft.view);
  files.warnings = std::move(draft.warnings);
  if (policy.cwd || namespace_flags(files.view) != 0) files.cwd = draft.cwd;
  if (!policy.image && (!policy.no_defaults || policy.isolate)) files.tmpdir = draft.tmpdir;
  files.own_folder = draft.tmpdir;
  return files;
}

// No broker can stand in for these.
const char* mounting_option(const Policy& policy) {
  if (policy.image) return "--image";
  if (policy.isolate) return "--isolate";
  if (policy.workdir) return "--workdir";
  if (policy.chroot) return "--chroot";
  if (!policy.fs_mount.empty()) return "--fs-mount";
  return policy.uid || policy.gid ? "--user" : nullptr;
}

bool has_only_plain_denials(const Policy& policy) {
  return namespace_option(policy) == nullptr && policy.fs_hidden.empty() &&
         policy.fs_protected.empty() && std::ranges::none_of(policy.fs_denied, has_wildcard);
}

}  // namespace

const char* namespace_option(const Policy& policy) {
  if (const char* option = mounting_option(policy)) return option;
  if (policy.as_project) return "--as-project";
  return policy.private_home ? "--private-home" : nullptr;
}

Files plan_changed_view(const Policy& policy, const Setting& setting) {
  const auto plan = [&](Means means) { return plan_by(means, policy, setting); };
  if (mounting_option(policy) != nullptr) {
    return plan(policy.fs_broker || is_adjustable(policy) ? Means::BrokerAndMounts : Means::Mounts);
  }
  // A mount would cover what is allowed later.
  if (is_adjustable(policy)) return plan(Means::Broker);
  if (policy.fs_broker) {
    const bool mounts_places = namespace_option(policy) != nullptr && view::can_mount();
    return plan(mounts_places ? Means::BrokerAndMounts : Means::Broker);
  }
  if (!has_only_plain_denials(policy))
    return plan(view::can_mount() ? Means::Mounts : Means::Broker);
  // Landlock alone may be enough, and then the host need not be asked.
  Files files = plan(Means::Mounts);
  if (namespace_flags(files.view) == 0 || view::can_mount()) return files;
  return plan(Means::Broker);
}

Files plan_hosts_view(const Policy& policy, const std::string& tmpdir) {
  Files files{.paths = {confine::requested_grants(policy)},
              .tmpdir = policy.no_defaults ? "" : tmpdir,
              .own_folder = tmpdir};
  std::vector<rules::Grant>& grants = files.paths.grants;
  if (!policy.no_defaults) {
    // Landlock follows their links itself, so only a record of refusals need pay for that.
    std::ranges::move(records_files(policy) ? confine::follow_links(confine::default_grants())
                                            : confine::default_grants(),
                      std::back_inserter(grants));
  }
  if (!tmpdir.empty()) grants.push_back({tmpdir, tmpdir_level(policy)});
  if (policy.cwd) files.cwd = absolute_path(*policy.cwd);
  return files;
}

}  // namespace sandlock::plan
