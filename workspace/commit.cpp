#include "workspace/commit.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "workspace/copy.hpp"
#include "workspace/git_index.hpp"
#include "workspace/stack.hpp"

namespace sandlock::workspace {
namespace {

std::string staging_name(const Record& record) {
  return cat('.', base_name(record.layer.path), '-', record.layer.started.second);
}

// Whether `now` is still the entry that `then` describes. Adding or removing a name of a file
// stamps the ctime that all of them share, so `was_relinked` says whether we may have done that.
bool is_unchanged(const std::optional<Node>& then, const std::optional<Node>& now,
                  bool was_relinked) {
  if (!then || !now) return !then && !now;
  if (then->is_folder()) return now->is_folder();
  return then->inode == now->inode && then->mode == now->mode && then->size == now->size &&
         then->mtime == now->mtime &&
         (then->ctime == now->ctime || (was_relinked && then->links > 1));
}

[[noreturn]] void throw_conflict(const std::vector<std::string>& paths) {
  throw SandboxError("conflict: also changed outside the sandbox: " + name_some(paths));
}

class Commit {
 public:
  Commit(const Record& record, const Plan& plan, CommitMode mode)
      : record_(record),
        steps_(plan.steps),
        resuming_(mode.resuming),
        takes_files_(mode.takes_files),
        upper_(record, Side::Project),
        lower_(record.folder, S_IRWXU) {}

  void run(const std::function<void()>& on_first_change) {
    if (require(lower_, ".").node.inode != record_.folder_inode) throw_conflict({record_.folder});
    if (const auto paths = find_conflicts(); !paths.empty()) throw_conflict(paths);
    try {
      open_staging();
      for (size_t index = 0; index < steps_.size(); ++index) stage(index);
      on_first_change();
      for (size_t index = steps_.size(); index-- > 0;) remove_old(index);
      for (size_t index = 0; index < steps_.size(); ++index) place_new(index);
    } catch (...) {
      close_staging();
      throw;
    }
    close_staging();
    // Last, since filling a folder needs its write permission and changes its time.
    for (size_t index = steps_.size(); index-- > 0;) finish_folder(index);
  }

  // The conflicts, and the indexes that give way to the one outside.
  std::vector<std::string> find_contested() {
    std::vector<std::string> paths = find_conflicts();
    paths.insert(paths.end(), yielded_.begin(), yielded_.end());
    return paths;
  }

 private:
  Stack::Found in_layers(const std::string& path) {
    std::optional<Stack::Found> found = upper_.find(path);
    if (!found) fail(cat("find ", quote(path)), ENOENT);
    return std::move(*found);
  }

  static Entry require(Tree& tree, const std::string& path) {
    std::optional<Entry> entry = tree.find(path);
    if (!entry) fail(cat("find ", quote(path)), ENOENT);
    return std::move(*entry);
  }

  static int parent_of(Tree& tree, const std::string& path) {
    const auto parent = tree.folder(parent_path(path));
    if (!parent) throw_conflict({parent_path(path)});
    return *parent;
  }

  // The layer's file, without any temporary mode that a killed commit or diff left on it.
  Entry source_of(const Step& step) {
    Entry source = in_layers(step.path).entry;
    if (S_ISREG(source.node.mode) && source.node.mode != step.after->mode &&
        chmod(fd_link(source.handle.get()).c_str(), step.after->mode) == 0) {
      return make_entry(std::move(source.handle));
    }
    return source;
  }

  // A folder's ctime moves with its entries too, so its mode and attributes are compared.
  bool is_safe_folder(const Step& step, const Entry& present) {
    const auto has = [&](mode_t mode, const std::vector<std::string>& attributes) {
      return present.node.mode == mode && list_attributes(present) == attributes;
    };
    return (!step.contested && step.before && has(step.before->mode, step.attributes)) ||
           has(step.after->mode, list_attributes(in_layers(step.path).entry));
  }

  // Whether it is git's index, and one side has staged nothing. The other side's then stands.
  bool is_safe_index(const Step& step, const Entry& present) {
    if (!step.after || !step.path.starts_with(".git/") || !step.path.ends_with("/index")) {
      return false;
    }
    const Stack::Found ours = in_layers(step.path);
    const auto first = ours.first->indexes.find(step.path);
    const auto theirs = index_checksum(present);
    if (first == ours.first->indexes.end() || !theirs) return false;
    if (theirs == first->second) return true;
    const auto staged = index_checksum(ours.entry);
    if (staged != first->second && staged != theirs) return false;
    yielded_.insert(step.path);
    return true;
  }

  // Whether the folder's entry is what the plan found, or what the plan would leave.
  bool is_safe(const Step& step, const std::optional<Entry>& present) {
    if (!present) {
      if (!step.after) return true;
      return step.before ? resuming_ && step.removes() : !step.contested;
    }
    if (step.after && step.after->is_folder() && present->node.is_folder()) {
      return !step.changed || resuming_ || is_safe_folder(step, *present);
    }
    if (is_safe_index(step, *present)) return true;
    const bool lost_a_name = resuming_ && step.before && present->node.links < step.before->links;
    if (!step.contested && is_unchanged(step.before, present->node, lost_a_name)) return true;
    if (!step.after || !same_content(source_of(step), *present)) return false;
    // Reading it may have changed its mode for a moment.
    seen_.back()->ctime = make_entry(duplicate(present->handle.get())).node.ctime;
    return true;
  }

  std::vector<std::string> find_conflicts() {
    std::set<std::string_view> planned;
    for (const Step& step : steps_) planned.insert(step.path);
    std::vector<std::string> conflicts;
    for (const Step& step : steps_) {
      const std::optional<Entry> present = lower_.find(step.path);
      seen_.push_back(present ? std::optional(present->node) : std::nullopt);
      if (!is_safe(step, present)) {
        conflicts.push_back(step.path);
      } else if (step.removes() && present && present->node.is_folder()) {
        for (const std::string& name : lower_.names(step.path)) {
          std::string path = child_path(step.path, name);
          if (!planned.contains(path)) conflicts.push_back(std::move(path));
        }
      }
    }
    return conflicts;
  }

  void open_staging() {
    const std::string name = staging_name(record_);
    const int root = parent_of(lower_, name);
    remove_tree(name, root);
    if (mkdirat(root, name.c_str(), S_IRWXU) == 0) {
      staging_ = open_at(root, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    }
    if (!staging_) fail(cat("write in ", quote(record_.folder)));
  }

  void close_staging() {
    const std::string name = staging_name(record_);
    remove_tree(name, parent_of(lower_, name));
  }

  [[nodiscard]] bool needs_placing(size_t index) const {
    const Step& step = steps_[index];
    const std::optional<Node>& seen = seen_[index];
    return step.after && !(step.after->is_folder() && seen && seen->is_folder()) &&
           !yielded_.contains(step.path);
  }

  void stage(size_t index) {
    const Step& step = steps_[index];
    if (!step.after || !needs_placing(index)) return;
    const std::string name = cat(index);
    if (step.after->is_folder()) {
      if (mkdirat(staging_.get(), name.c_str(), S_IRWXU) != 0)
        fail(cat("write ", quote(step.path)));
      return;
    }
    const Entry source = source_of(step);
    const Stack::Found found = in_layers(step.path);
    const auto link = [&](int folder, const std::string& from) {
      return linkat(folder, from.c_str(), staging_.get(), name.c_str(), 0) == 0;
    };
    // On one file system nothing is copied, but for a snapshot's files.
    if (takes_files_ && found.top->path == record_.layer.path &&
        link(upper_.parent_of(found, step.path).value_or(-1), base_name(step.path))) {
      remove_overlay_marks(source);
      return;
    }
    const auto [first, is_first] = copies_.emplace(std::pair(found.top, source.node.inode), name);
    if (!is_first && link(staging_.get(), first->second)) return;
    if (!copy_entry(source, staging_.get(), name)) fail(cat("write ", quote(step.path)));
    const Entry copy = make_entry(open_at(staging_.get(), name, O_PATH | O_NOFOLLOW));
    copy_access(source, *step.after, copy, step.path);
    set_times(copy, step.after->atime, step.after->mtime, step.path);
  }

  // Staging takes time, so each path is looked at once more just before it is lost.
  void confirm(size_t index) {
    const std::optional<Entry> present = lower_.find(steps_[index].path);
    if (!is_unchanged(seen_[index], present ? std::optional(present->node) : std::nullopt,
                      /*was_relinked=*/true)) {
      throw_conflict({steps_[index].path});
    }
  }

  void remove_old(size_t index) {
    const Step& step = steps_[index];
    std::optional<Node>& seen = seen_[index];
    if (!seen || (step.after && step.after->is_folder() == seen->is_folder())) return;
    confirm(index);
    const int flags = seen->is_folder() ? AT_REMOVEDIR : 0;
    if (unlinkat(parent_of(lower_, step.path), base_name(step.path).c_str(), flags) != 0) {
      fail(cat("remove ", quote(step.path)));
    }
    seen.reset();
  }

  void place_new(size_t index) {
    const Step& step = steps_[index];
    if (!needs_placing(index)) return;
    confirm(index);
    if (renameat(staging_.get(), cat(index).c_str(), parent_of(lower_, step.path),
                 base_name(step.path).c_str()) != 0) {
      fail(cat("write ", quote(step.path)));
    }
  }

  void finish_folder(size_t index) {
    const Step& step = steps_[index];
    if (!step.after || !step.after->is_folder()) return;
    const Entry folder = require(lower_, step.path);
    if (!folder.node.is_folder()) throw_conflict({step.path});
    // An interrupted commit may have left a temporary mode behind.
    const bool lent = resuming_ && folder.node.mode != step.after->mode &&
                      folder.node.mode == (step.after->mode | S_IRWXU);
    if (step.changed || lent) {
      copy_access(in_layers(step.path).entry, *step.after, folder, step.path);
    }
    // Caches trust a folder's time, so it must not fall back behind a change made outside.
    const std::optional<Node>& seen = seen_[index];
    const Time since = in_layers(step.path).first->started;
    const bool shared = !resuming_ && seen && seen->mtime >= since && seen->ctime >= since;
    set_times(folder, step.after->atime, shared ? now() : step.after->mtime, step.path);
  }

  const Record& record_;
  const std::vector<Step>& steps_;
  bool resuming_;
  bool takes_files_;
  Stack upper_;
  Tree lower_;
  Fd staging_;                             // holds each new entry under its step's number
  std::vector<std::optional<Node>> seen_;  // what is in the folder, for each step
  std::set<std::string> yielded_;
  // By layer and inode, to keep hard links.
  std::map<std::pair<const Layer*, std::uint64_t>, std::string> copies_;
};

}  // namespace

void apply_plan(const Record& record, const Plan& plan, CommitMode mode,
                const std::function<void()>& on_first_change) {
  if (!plan.stranded.empty()) {
    throw SandboxError(
        cat("conflict: moved to a denied or protected path, which is never written: ",
            name_some(plan.stranded)));
  }
  const auto matters = [&](const Step& step) {
    return step.changed || (step.before && step.after && step.before->mtime != step.after->mtime &&
                            step.before->ctime < record.layer.started);
  };
  if (std::ranges::any_of(plan.steps, matters)) Commit(record, plan, mode).run(on_first_change);
}

std::vector<std::string> find_conflicts(const Record& record, const Plan& plan) {
  return Commit(record, plan, {}).find_contested();
}

void remove_staging(const Record& record) {
  if (const Fd root = open_root(record.folder)) remove_tree(staging_name(record), root.get());
}

}  // namespace sandlock::workspace
