#include "plan/view_plan.hpp"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "plan/home_plan.hpp"
#include "project/project.hpp"
#include "sandlock/error.hpp"
#include "view/guards.hpp"
#include "view/probe.hpp"
#include "view/stand_ins.hpp"
#include "workspace/workspace.hpp"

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
                           .guards = guards.patterns(),
                           .exceptions = guards.exceptions().patterns()};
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

// The option to blame if the host refuses namespaces.
std::string option_in_need(const Policy& policy, const confine::View& planned) {
  if (const char* option = namespace_option(policy)) return option;
  Cover strictest = Cover::Frozen;
  for (const auto& [path, cover] : planned.covers) strictest = std::max(strictest, cover);
  return std::string(flag_of(strictest));
}

void choose_namespaces(const Policy& policy, const Setting& setting, confine::View& planned) {
  planned.read_only = policy.isolate || policy.as_project;
  // Whoever allows System V IPC by name means the host's.
  planned.own_ipc =
      policy.isolate ||
      (policy.as_project && std::ranges::count(policy.extra_allow_syscalls, "sysv_ipc") == 0);
  if (policy.isolate) planned.hostname = setting.name;
}

// Only a folder in no repository pays for the probe.
std::optional<Files> do_without_namespaces(const Policy& policy, const Setting& setting) {
  if (!policy.as_project || !git::repositories_around(absolute_path(".")).empty())
    return std::nullopt;
  const auto refusal = view::try_view(
      {.option = "making them so", .identity = view::identity_for_mounting(), .read_only = true});
  const auto plain = refusal ? plain_project(policy) : std::nullopt;
  if (!refusal || !plain) return std::nullopt;
  Files files = plan_hosts_view(*plain, setting.tmpdir);
  files.warnings.push_back(cat("the home and /tmp are not private here: ", *refusal));
  return files;
}

}  // namespace

const char* namespace_option(const Policy& policy) {
  if (policy.isolate) return "--isolate";
  if (policy.workdir) return "--workdir";
  if (policy.chroot) return "--chroot";
  if (!policy.fs_mount.empty()) return "--fs-mount";
  if (policy.uid || policy.gid) return "--user";
  if (policy.as_project) return "--as-project";
  return policy.private_home ? "--private-home" : nullptr;
}

Files plan_changed_view(const Policy& policy, const Setting& setting) {
  if (auto plain = do_without_namespaces(policy, setting)) return std::move(*plain);
  Draft draft(policy);
  choose_tmpdir(draft, setting.tmpdir);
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
  if (draft.workdir) plan_workspace(setting, draft, guards);
  guards.apply(/*mounting=*/namespace_option(policy) != nullptr);
  choose_namespaces(policy, setting, draft.view);
  view::plan_mounts(policy, draft);
  choose_identity(policy, draft.view);
  view::add_stand_ins(policy, draft);
  draft.view.option = option_in_need(policy, draft.view);

  if (!policy.chroot) privacy.places = draft.private_places;
  for (const rules::Grant& grant : draft.grants) {
    if (!draft.private_places.contains(grant.path)) privacy.grants.push_back(grant.path);
  }
  privacy.own_terminals = draft.private_places.contains("/dev/pts");
  privacy.own_root = policy.chroot.has_value();
  privacy.shows_programs = !policy.chroot && (policy.as_project || policy.private_home);
  privacy.concealed = guards.paths_with(Cover::Hidden);
  files.paths = {std::move(draft.grants), guards.paths_with(Cover::Denied), {}, guards.open()};
  files.view = std::move(draft.view);
  files.warnings = std::move(draft.warnings);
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

}  // namespace sandlock::plan
