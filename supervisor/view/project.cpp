#include "supervisor/view/project.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/view/guards.hpp"
#include "supervisor/view/probe.hpp"
#include "supervisor/workspace/workspace.hpp"

namespace sandlock::supervisor {
namespace {

using confine::Access;
using workspace::Workspace;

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

void choose_tmpdir(Scene& scene, const std::string& private_folder) {
  if (!scene.tmpdir.empty()) return;
  std::vector<std::string> aliases;
  if (!private_folder.empty()) aliases = scene.map.aliases(private_folder);
  if (!aliases.empty()) {
    scene.tmpdir = aliases.front();
    scene.grants.push_back({scene.tmpdir, Access::Write, true});
  } else {
    scene.tmpdir = "/tmp";  // a mount has covered the private folder
  }
}

void choose_identity(const Policy& policy, confine::View& view) {
  if (policy.uid || policy.gid) {
    view.identity = {static_cast<uid_t>(policy.uid.value_or(geteuid())),
                     static_cast<gid_t>(policy.gid.value_or(getegid())), geteuid(), getegid()};
  } else if (namespace_flags(view) != 0) {
    view.identity = identity_for_mounting();
  }
}

void add_note(Outcome& outcome, const std::string& note) {
  outcome.error += cat(outcome.error.empty() ? "" : "; ", note);
}

}  // namespace

bool changes_view(const Policy& policy) {
  return namespace_option(policy) != nullptr || !policy.fs_denied.empty() ||
         !policy.fs_protected.empty();
}

Project::Project(const Policy& policy, const std::string& sandbox_name, Layout& layout)
    : on_exit_(policy.on_exit.value_or(BranchAction::Commit)),
      on_error_(policy.on_error.value_or(BranchAction::Abort)) {
  if (!changes_view(policy)) return;
  name_ = sandbox_name;
  tmpdir_ = layout.tmpdir;
  try {
    plan(policy, layout);
  } catch (...) {
    abandon();
    throw;
  }
}

Project::~Project() {
  abandon();
}

void Project::plan(const Policy& policy, Layout& layout) {
  Scene scene(policy);
  choose_tmpdir(scene, tmpdir_);
  Guards guards(policy, scene);
  confine::View& view = scene.view;
  if (scene.workdir) {
    workspace::Record record{.folder = scene.map.host(scene.workdir->path),
                             .guards = guards.patterns()};
    refuse_mounts_below(record.folder);
    record.aliases = scene.map.aliases(record.folder);
    if (!tmpdir_.empty() && is_within(tmpdir_, record.folder)) record.guards.push_back(tmpdir_);
    const std::vector<std::string> stores = Workspace::stores();
    for (const std::string& store : stores) {
      for (std::string& alias : scene.map.aliases(store)) record.guards.push_back(std::move(alias));
    }
    // Guards may use the host's name too, unless that means another folder inside.
    if (!scene.map.resolve(record.folder).exists()) record.aliases.push_back(record.folder);
    workspace_ = std::make_unique<Workspace>(Workspace::create(name_, record, policy.fs_storage));
    // A crash is an error too.
    if (on_error_ != BranchAction::Abort) workspace_->keep();
    const workspace::Record& made = workspace_->record();
    view.overlay = {made.folder, made.upper(), made.work()};
    for (const std::string& store : stores) guards.shield(store);
    guards.shield(made.layer);
  }
  const char* option = namespace_option(policy);
  guards.apply(option != nullptr);
  plan_mounts(policy, scene);
  if (policy.isolate) view.hostname = name_;
  choose_identity(policy, view);
  if (option == nullptr) option = view.hidden.empty() ? "--fs-protect" : "--fs-deny";
  view.option = option;

  const auto is_open_proc = [](const confine::Mount& mount) {
    return mount.kind == confine::Mount::Kind::Proc && !mount.read_only;
  };
  layout.metadata_guarded_by_mounts =
      policy.isolate && std::ranges::none_of(view.mounts, is_open_proc);
  if (policy.cwd || namespace_flags(view) != 0) layout.cwd = scene.cwd;
  if (!policy.no_defaults || policy.isolate) layout.tmpdir = scene.tmpdir;
  layout.denied = guards.denied();
  layout.grants = std::move(scene.grants);
  layout.warnings = std::move(scene.warnings);
  layout.view = std::move(view);
}

// For a sandbox that was never settled. As a rule it never ran.
void Project::abandon() noexcept try {
  if (workspace_ && (on_error_ == BranchAction::Abort || workspace_->plan().changes().empty())) {
    workspace_->discard();
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays, for `sandlock discard`
}

void Project::settle(Outcome& outcome) {
  const std::unique_ptr<Workspace> layer = std::move(workspace_);
  if (!layer) return;
  const BranchAction action = outcome.status == 0 ? on_exit_ : on_error_;
  try {
    conclude(*layer, action, outcome);
  } catch (const std::exception& error) {
    if (outcome.status == 0) outcome.status = kStatusFailure;
    add_note(outcome, error.what());
    if (action == BranchAction::Abort) {
      layer->discard();
    } else {
      add_note(outcome, layer->advice());
    }
  }
}

void Project::conclude(Workspace& layer, BranchAction action, Outcome& outcome) {
  if (action != BranchAction::Abort) layer.keep();
  workspace::Plan plan = layer.plan();
  outcome.changes = plan.changes();
  const bool never_ran = outcome.reason == ExitReason::SetupFailed && outcome.changes.empty();
  if (action == BranchAction::Abort || never_ran) {
    layer.discard();
    return;
  }
  if (action == BranchAction::Keep) {
    layer.seal();
    kept_ = true;
  } else {
    layer.commit();
  }
  std::erase_if(plan.withheld, [&](const std::string& path) {
    return join_path(layer.record().folder, path) == tmpdir_;
  });
  if (!plan.withheld.empty()) add_note(outcome, workspace::describe_withheld(plan));
}

}  // namespace sandlock::supervisor
