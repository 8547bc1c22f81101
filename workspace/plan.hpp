// What committing a workspace would do.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sandlock/outcome.hpp"
#include "workspace/record.hpp"

namespace sandlock::workspace {

// One path in the folder (`before`) and in the layer (`after`). At least one is there.
struct Step {
  std::string path;
  std::optional<Node> before;
  std::optional<Node> after;
  bool changed = true;                  // false for a folder that is only on the way to a change
  bool contested = false;               // it was also changed outside, during the run
  std::vector<std::string> attributes;  // `before`'s, as NAME=VALUE, if it is a folder that changes

  // Whether `before` has to go first, since a rename cannot replace it.
  [[nodiscard]] bool removes() const {
    return before && (!after || before->is_folder() != after->is_folder());
  }
};

struct Plan {
  std::vector<Step> steps;            // each folder comes before what it holds
  std::vector<std::string> withheld;  // denied or protected paths that the workload wrote
  std::vector<std::string> stranded;  // files that it moved to those, which a commit would lose
  std::vector<std::string> too_deep;  // folders that the scan could not enter

  [[nodiscard]] std::vector<Change> changes() const;
};

// Reads the layers, and of the folder only the paths that they name or delete.
Plan scan_layer(const Record& record, Side side = Side::Project);
// The changes of `plan`, made to win over whatever the folder holds at those paths now.
Plan overrule_conflicts(const Record& record, const Plan& plan);

// The steps at and below `paths`, and the folders that those need. Throws PolicyError for a path
// that has no change.
Plan select_part(const Record& record, const Plan& plan, std::span<const std::string> paths);
// What is left of `plan` now that `part` has been applied.
Plan subtract_part(const Record& record, Plan plan, const Plan& part);

}  // namespace sandlock::workspace
