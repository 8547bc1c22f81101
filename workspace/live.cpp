#include "workspace/live.hpp"

#include <utility>

#include "base/path.hpp"
#include "base/text.hpp"
#include "sandlock/error.hpp"
#include "workspace/upkeep.hpp"

namespace sandlock::workspace {
namespace {

void add_note(Outcome& outcome, const std::string& note) {
  if (!note.empty()) outcome.error += cat(outcome.error.empty() ? "" : "; ", note);
}

std::string describe_aside(const Workspace& layer) {
  const std::string name = layer.name();
  const std::string way = layer.main_side() == Side::Project
                              ? cat("`sandlock commit ", name, "` applies them")
                              : cat("`sandlock run --workspace ", name, "` goes on with them");
  return cat("the changes are set aside for up to ", kAsideAge.count(), " days; ", way);
}

}  // namespace

LiveWorkspace::LiveWorkspace(const Policy& policy) : given_(policy) {
  const auto& name = policy.from_snapshot ? policy.from_snapshot : policy.workspace;
  if (!name) return;
  const Workspace& source = source_.emplace(Workspace::open(*name));
  if (source.record().is_snapshot && policy.workspace) {
    throw PolicyError(cat(quote(*name), " is a snapshot, which never changes; use --from"));
  }
  if (!source.record().is_snapshot && policy.from_snapshot) {
    throw PolicyError(cat(quote(*name), " is a workspace; go on in it with --workspace, or run ",
                          "`sandlock snapshot ", *name, " SNAPSHOT` first"));
  }
  origin_ = policy.workspace ? source.record() : source.record_on_top();
}

void LiveWorkspace::choose_fates(bool has_project) {
  const auto fate_of = [&](std::optional<BranchAction> action, Fate otherwise) {
    if (action == BranchAction::Commit && !has_project) {
      throw PolicyError("an image is never written; choose 'keep', or commit a --workdir");
    }
    if (action == BranchAction::Commit) return Fate::Commit;
    if (action == BranchAction::Keep) return Fate::Keep;
    if (action == BranchAction::Defer) return Fate::Defer;
    return action ? Fate::Discard : otherwise;
  };
  if (given_.workspace) {
    on_exit_ = fate_of(given_.on_exit, Fate::Keep);
    on_error_ = fate_of(given_.on_error, Fate::Keep);
    return;
  }
  // A look at a snapshot must not write a project that the caller never named.
  const Fate of_project = given_.workdir ? Fate::Commit : Fate::SetAside;
  on_exit_ = fate_of(given_.on_exit, has_project ? of_project : Fate::Discard);
  on_error_ = fate_of(given_.on_error, on_exit_ == Fate::Discard ? Fate::Discard : Fate::SetAside);
}

const Record& LiveWorkspace::begin(const std::string& name, const Record& record,
                                   std::string tmpdir) {
  tmpdir_ = std::move(tmpdir);
  choose_fates(!record.folder.empty());
  for (const Side side : {Side::Project, Side::Root}) {
    const std::string& old = origin_.lower(side);
    if (old == record.lower(side) || (old.empty() && !given_.workspace)) continue;
    const char* flag = side == Side::Root ? "--image" : "--workdir";
    throw PolicyError(
        cat(quote(source_->name()), " was made ", old.empty() ? "with no " : "with another ", flag,
            side == Side::Project && !old.empty() ? ", " + quote(old) : "", "; leave that out"));
  }
  if (given_.workspace) {
    source_->go_on(record);
    return workspace_.emplace(*std::exchange(source_, std::nullopt)).record();
  }
  Record whole = origin_;
  whole.folder = record.folder;
  whole.root = record.root;
  whole.wants_root = on_exit_ == Fate::Keep || on_exit_ == Fate::Defer || on_error_ == Fate::Defer;
  add_guards(whole, record);
  Workspace& made =
      workspace_.emplace(Workspace::create(name, std::move(whole), given_.fs_storage));
  source_.reset();
  // A crash is an error too.
  if (on_error_ == Fate::SetAside || on_error_ == Fate::Defer) {
    made.set_aside_if_abandoned();
  } else if (on_error_ != Fate::Discard) {
    made.keep();
  }
  return made.record();
}

// For a sandbox that was never settled. As a rule it never ran.
void LiveWorkspace::abandon() noexcept try {
  if (workspace_ && !given_.workspace &&
      (on_error_ == Fate::Discard || !workspace_->holds_work())) {
    workspace_->discard();
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays, for `sandlock discard`
}

void LiveWorkspace::settle(Outcome& outcome, bool was_stopped) {
  std::optional<Workspace> layer = std::exchange(workspace_, std::nullopt);
  if (!layer) return;
  const bool is_normal = outcome.status == 0 || (was_stopped && given_.on_exit);
  const Fate fate = is_normal ? on_exit_ : on_error_;
  try {
    conclude(*layer, fate, outcome);
  } catch (const std::exception& error) {
    if (is_normal) outcome.status = kStatusFailure;
    add_note(outcome, error.what());
    if (fate == Fate::Discard) {
      layer->discard();
    } else if (fate == Fate::SetAside || fate == Fate::Defer) {
      put_aside(*layer, fate, outcome);
    } else {
      outcome.workspace = layer->name();
      add_note(outcome, layer->advice());
    }
  }
}

void LiveWorkspace::put_aside(Workspace& layer, Fate fate, Outcome& outcome) {
  layer.set_aside(/*counts=*/fate == Fate::SetAside);
  outcome.workspace = layer.name();
  if (fate == Fate::Defer) return;
  outcome.warnings.push_back(describe_aside(layer));
  sweep();
}

void LiveWorkspace::conclude(Workspace& layer, Fate fate, Outcome& outcome) const {
  if (fate == Fate::Commit || fate == Fate::Keep) layer.keep();
  Plan plan = layer.record().layer.has_project ? layer.plan() : Plan();
  outcome.changes = plan.changes();
  const bool never_ran = outcome.reason == ExitReason::SetupFailed;
  const bool needs_work = fate == Fate::SetAside || (never_ran && !given_.workspace);
  if (fate == Fate::Discard || (needs_work && !layer.holds_work())) {
    layer.discard();
    return;
  }
  if (fate == Fate::Commit) {
    if (!layer.commit()) throw SandboxError(describe_left_out(plan));
  } else {
    layer.seal();
    if (fate != Fate::Keep) return put_aside(layer, fate, outcome);
    outcome.workspace = layer.name();
  }
  std::erase_if(plan.withheld, [&](const std::string& path) {
    return join_path(layer.record().folder, path) == tmpdir_;
  });
  add_note(outcome, describe_left_out(plan));
}

}  // namespace sandlock::workspace
