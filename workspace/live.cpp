#include "workspace/live.hpp"

#include <utility>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::workspace {
namespace {

void add_note(Outcome& outcome, const std::string& note) {
  outcome.error += cat(outcome.error.empty() ? "" : "; ", note);
}

}  // namespace

LiveWorkspace::LiveWorkspace(const Policy& policy, const std::string& name, Record record,
                             std::string tmpdir)
    : tmpdir_(std::move(tmpdir)),
      on_exit_(policy.on_exit.value_or(BranchAction::Commit)),
      on_error_(policy.on_error.value_or(BranchAction::Abort)),
      workspace_(Workspace::create(name, std::move(record), policy.fs_storage)) {
  if (on_error_ != BranchAction::Abort) workspace_->keep();  // a crash is an error too
}

// For a sandbox that was never settled. As a rule it never ran.
void LiveWorkspace::abandon() noexcept try {
  if (workspace_ && (on_error_ == BranchAction::Abort || workspace_->plan().changes().empty())) {
    workspace_->discard();
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays, for `sandlock discard`
}

void LiveWorkspace::settle(Outcome& outcome) {
  std::optional<Workspace> layer = std::exchange(workspace_, std::nullopt);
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

void LiveWorkspace::conclude(Workspace& layer, BranchAction action, Outcome& outcome) {
  if (action != BranchAction::Abort) layer.keep();
  Plan plan = layer.plan();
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
  if (!plan.withheld.empty()) add_note(outcome, describe_withheld(plan));
}

}  // namespace sandlock::workspace
