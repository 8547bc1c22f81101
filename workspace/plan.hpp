// What a workspace is, and what committing it would do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sandlock/outcome.hpp"
#include "workspace/tree.hpp"

namespace sandlock::workspace {

// Written before the sandbox starts.
struct Record {
  std::string folder;  // the host's folder, free of links
  std::uint64_t folder_inode = 0;
  std::string layer;  // holds overlayfs's `upper` and `work`
  Time started;       // a later ctime in `folder` is a change made outside
  // Absolute patterns that a commit never writes, and each name that `folder` has in them.
  std::vector<std::string> guards;
  std::vector<std::string> aliases;
  std::vector<std::string> exceptions;  // patterns on the host's paths that it writes after all

  [[nodiscard]] std::string upper() const { return layer + "/upper"; }
  [[nodiscard]] std::string work() const { return layer + "/work"; }
};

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

  [[nodiscard]] std::vector<Change> changes() const;
};

// Reads the layer, and of the folder only the paths that the layer names or deletes.
Plan scan_layer(const Record& record);
// The changes of `plan`, made to win over whatever the folder holds at those paths now.
Plan overrule_conflicts(const Record& record, const Plan& plan);

}  // namespace sandlock::workspace
