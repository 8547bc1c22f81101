// A named copy-on-write layer over a folder, from its creation to its commit or removal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/places.hpp"
#include "workspace/plan.hpp"

namespace sandlock::workspace {

struct Summary {
  std::string name;
  std::string folder;  // empty if the record cannot be read
  std::int64_t started_at = 0;
  bool interrupted = false;
  std::string layer;
};

// Holds the workspace's lock. A new one is scratch, which `sweep` removes once its holder has died;
// `keep` makes it last. Failures throw.
class Workspace {
 public:
  // `record` needs its folder, guards and aliases.
  static Workspace create(const std::string& name, Record record,
                          const std::optional<std::string>& storage);
  static Workspace open(const std::string& name);
  // Works on a damaged workspace too, but without `force` not on one that is partly applied.
  static void discard(const std::string& name, bool force);
  static std::vector<Summary> list();
  // The scratch ones whose holders have died, which is what `sweep` removes.
  static std::vector<Summary> abandoned();
  static void sweep(const std::optional<std::string>& only = std::nullopt);
  // The real paths of the folders that may hold the user's workspaces.
  static std::vector<std::string> stores();

  [[nodiscard]] const Record& record() const { return record_; }

  // Made on first use, which must come after the sandbox's end.
  const Plan& plan();
  // Needs no free disk space.
  void keep();
  // Stores the plan, so that what changes in the folder from now on shows as a conflict.
  void seal();
  // Removes the workspace on success. With `force`, the workspace's side wins each conflict.
  void commit(bool force = false);
  void discard();
  // What to do after a commit has stopped.
  [[nodiscard]] std::string advice() const;

 private:
  Workspace(std::string path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}
  static Workspace find(const std::string& name);
  void make_layer(const std::optional<std::string>& storage);

  std::string path_;
  Fd lock_;  // on the folder at `path_`
  Record record_;
  std::optional<Plan> plan_;
};

// Removes what killed supervisors have left in a runtime folder, and their scratch workspaces.
void sweep_crashed(const protocol::RuntimeFolder& folder);

std::string describe_withheld(const Plan& plan);

}  // namespace sandlock::workspace
