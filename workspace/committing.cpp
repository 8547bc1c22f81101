// A workspace's plan, and the journal that lets a killed commit be finished.
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "workspace/commit.hpp"
#include "workspace/format.hpp"
#include "workspace/stack.hpp"
#include "workspace/store.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::workspace {
namespace {

// So that a sandbox that goes on in the workspace sees later edits to what the project now has.
void drop_applied(const Record& record, const Plan& part) {
  Stack layers(record, Side::Project);
  Tree own(record.layer.upper(), S_IRWXU);
  for (const Step& step : part.steps) {
    const auto found = layers.find(step.path);
    if (!found || found->entry.node.is_folder() || found->entry.node.links > 1 ||
        found->first->path != record.layer.path || layers.hides(parent_path(step.path))) {
      continue;
    }
    unlinkat(own.folder(parent_path(step.path)).value_or(-1), base_name(step.path).c_str(), 0);
  }
}

}  // namespace

bool Workspace::is_interrupted() const {
  return exists(kJournal, lock_.get()) || exists(kPartJournal, lock_.get());
}

void Workspace::require_whole() const {
  if (is_interrupted()) throw SandboxError(advice());
}

const Plan& Workspace::plan() {
  if (!plan_) plan_ = scan_layer(record_, main_side());
  return *plan_;
}

void Workspace::seal() {
  if (!record_.layer.has_project || exists(kPlan, lock_.get()) || exists(kJournal, lock_.get())) {
    return;
  }
  if (store_file(lock_.get(), kPlan, encode_plan(plan()))) return;
  // A scan can always be made again, so a full disk must not stand between the work and its
  // project.
  if (errno != ENOSPC && errno != EDQUOT) fail("write the workspace's plan");
  remove_tree(record_.layer.work());
}

bool Workspace::commit(bool force, std::span<const std::string> paths) {
  if (record_.is_snapshot) {
    throw PolicyError(cat(quote(name()), " is a snapshot; to apply it, run `sandlock run --from ",
                          name(), " --on-exit commit -- true`"));
  }
  if (!record_.layer.has_project) {
    throw PolicyError(
        "it has no project to commit to; `sandlock snapshot` makes it an environment");
  }
  // Two commits at once could each pass the check for conflicts.
  Fd turn = lock_folder(parent_path(path_), LOCK_EX);
  if (force) {
    remove_staging(record_);
    record_.folder_inode = file_id(Tree(record_.folder, 0).folder(".").value_or(-1)).second;
  }
  const auto as_forced = [&](const Plan& some) {
    return force ? overrule_conflicts(record_, some) : some;
  };
  if (const auto text = read_file(kPartJournal, lock_.get())) {
    commit_part(as_forced(decode_plan(*text)), /*resuming=*/true);
    // Only what was asked for then is finished, though `sandlock commit NAME` names no path.
    if (paths.empty()) return false;
  }
  if (!paths.empty()) {
    require_whole();
    commit_part(as_forced(select_part(record_, plan(), paths)), /*resuming=*/false);
    return false;
  }
  if (!plan().too_deep.empty()) {
    commit_part(as_forced(plan()), /*resuming=*/false);
    return false;
  }
  commit_all(force);
  turn.reset();
  discard();
  return true;
}

void Workspace::commit_all(bool force) {
  const int folder = lock_.get();
  const bool resuming = exists(kJournal, folder);
  if (force) {
    plan_ = overrule_conflicts(record_, plan());
    // Else a commit that is killed must be forced again.
    static_cast<void>(store_file(folder, resuming ? kJournal : kPlan, encode_plan(*plan_)));
  }
  seal();
  apply_plan(record_, plan(), {resuming, /*takes_files=*/true}, [&] {
    if (resuming || renameat(folder, kPlan, folder, kJournal) == 0) return;
    if (errno != ENOENT) fail("start the commit's journal");
    write(kJournal, "");
  });
}

void Workspace::commit_part(const Plan& part, bool resuming) {
  seal();
  apply_plan(record_, part, {resuming}, [&] { write(kPartJournal, encode_plan(part)); });
  plan_ = subtract_part(record_, plan(), part);
  write(kPlan, encode_plan(*plan_));
  for (const char* file : {kPartJournal, kExpiring}) unlinkat(lock_.get(), file, 0);
  drop_applied(record_, part);
}

std::string Workspace::advice() const {
  if (is_interrupted()) {
    return cat("the workspace is partly applied: `sandlock commit ", name(),
               "` finishes it (with --force to win conflicts), and `sandlock discard --force ",
               name(), "` loses the rest");
  }
  return cat("the workspace is kept: see `sandlock diff ", name(), "`, then run `sandlock commit ",
             name(), "` (with --force to win conflicts) or `sandlock discard ", name(), "`");
}

std::string describe_left_out(const Plan& plan) {
  constexpr size_t kShownLength = 40;
  std::vector<std::string> notes;
  if (!plan.withheld.empty()) {
    notes.push_back("left out, being denied or protected: " + name_some(plan.withheld));
  }
  if (!plan.too_deep.empty()) {
    notes.push_back(cat("left in the workspace, being nested over ", Tree::kDeepest,
                        " deep: what lies below ",
                        quote(plan.too_deep.front().substr(0, kShownLength) + "...")));
  }
  return join(notes, "; ");
}

}  // namespace sandlock::workspace
