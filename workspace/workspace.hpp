// A named copy-on-write layer over a project or an image, from its creation to its commit or
// removal. A snapshot is one that no sandbox ever writes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workspace/plan.hpp"

namespace sandlock::workspace {

// Holds the workspace's lock. A new one is scratch, which a sweep removes once its holder has died;
// `keep` makes it last. Failures throw.
class Workspace {
 public:
  // `record` needs all but its own layer.
  static Workspace create(const std::string& name, Record record,
                          const std::optional<std::string>& storage);
  // A kept one. Others may have a snapshot open too.
  static Workspace open(const std::string& name);
  static bool is_kept(const std::string& name);
  // The one at `path`, with no lock: its sandbox has that, and stands still for us.
  static Workspace borrow(const std::string& path);
  // Nothing if it is in use. The record is empty if it is damaged.
  static std::optional<Workspace> seize(const std::string& path);
  // Works on a damaged workspace too, but without `force` not on one that is partly applied.
  static void discard(const std::string& name, bool force);

  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string name() const { return base_name(path_); }
  // The project, or else the image.
  [[nodiscard]] Side main_side() const {
    return record_.folder.empty() ? Side::Root : Side::Project;
  }
  [[nodiscard]] bool is_interrupted() const;
  // It was seized without its record, which is damaged or a newer release's.
  [[nodiscard]] bool is_unreadable() const { return record_.layer.path.empty(); }
  // What stands on it, and so forbids its removal.
  [[nodiscard]] std::vector<std::string> names_above() const;

  // Of the main side. Made on first use, when no sandbox is writing.
  const Plan& plan();
  // Whether its own layer holds a change that someone may miss.
  bool holds_work();

  // These three need no free disk space.
  void keep();
  void set_aside_if_abandoned();
  // Keeps it under a new name, for a time. `counts` is whether it counts towards the limits.
  void set_aside(bool counts);
  // Stores the plan, so that what changes in the folder from now on shows as a conflict.
  void seal();
  // Makes a kept one ready for another sandbox, whose guards `added` has.
  void go_on(const Record& added);
  // The result is scratch. With no name it gets one, and will go by itself in time.
  [[nodiscard]] Workspace snapshot(const std::optional<std::string>& name) const;
  // What a new workspace on top of this snapshot starts from.
  [[nodiscard]] Record record_on_top() const;

  // With `force`, the workspace's side wins each conflict. Removes the workspace, and returns true,
  // if nothing is left of it: with `paths` only those are applied.
  bool commit(bool force = false, std::span<const std::string> paths = {});
  void discard();
  // What to do after a commit has stopped.
  [[nodiscard]] std::string advice() const;

 private:
  Workspace(std::string path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}
  static Workspace reserve(const std::string& store, const std::string& name);
  static Workspace find(const std::string& name, int lock_flags);
  void make_layer(const std::string& place);
  void prepare_for_mount() const;
  void write(const char* file, std::string_view content) const;
  void require_whole() const;
  void commit_all(bool force);
  void commit_part(const Plan& part, bool resuming);

  std::string path_;
  Fd lock_;  // on the folder at `path_`
  Record record_;
  std::optional<Plan> plan_;
};

// What either forbids a commit to write stays forbidden.
void add_guards(Record& record, const Record& more);

// What a commit of this plan leaves out, and why; empty if nothing.
std::string describe_left_out(const Plan& plan);

}  // namespace sandlock::workspace
