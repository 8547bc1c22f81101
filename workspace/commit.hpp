// Carrying out a plan.
#pragma once

#include <functional>

#include "workspace/plan.hpp"

namespace sandlock::workspace {

// Checks every step for a conflict, stages the new files on the folder's file system, calls
// `on_first_change`, and only then removes and renames. The layer keeps its content throughout, so
// after a failure the same plan can be applied again with `resuming`. Throws SandboxError.
void apply_plan(const Record& record, const Plan& plan, bool resuming,
                const std::function<void()>& on_first_change);

// Removes what an interrupted apply_plan had staged in the folder.
void remove_staging(const Record& record);

}  // namespace sandlock::workspace
