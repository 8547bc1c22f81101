// Carrying out a plan.
#pragma once

#include <functional>

#include "workspace/plan.hpp"

namespace sandlock::workspace {

struct CommitMode {
  bool resuming = false;  // the same plan was partly applied before
  // The layer goes afterwards, so the project may take its very files.
  bool takes_files = false;
};

// Checks every step for a conflict, stages the new entries on the folder's file system, calls
// `on_first_change`, and only then removes and renames. The layer keeps its content throughout, so
// after a failure the same plan can be applied again. Throws SandboxError.
void apply_plan(const Record& record, const Plan& plan, CommitMode mode,
                const std::function<void()>& on_first_change);

// The paths where applying the plan would undo work that was done outside.
std::vector<std::string> find_conflicts(const Record& record, const Plan& plan);

// Removes what an interrupted apply_plan had staged in the folder.
void remove_staging(const Record& record);

}  // namespace sandlock::workspace
