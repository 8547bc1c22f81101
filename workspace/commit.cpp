#include "workspace/commit.hpp"

#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::workspace {
namespace {

std::string staging_name(const Record& record) {
  return cat('.', base_name(record.layer), '-', record.started.second);
}

// Whether `now` is still the entry that `then` describes.
bool is_unchanged(const std::optional<Node>& then, const std::optional<Node>& now) {
  if (!then || !now) return !then && !now;
  if (then->is_folder()) return now->is_folder();
  // Removing one name of a file stamps the ctime that its other names share.
  return then->inode == now->inode && then->mode == now->mode && then->size == now->size &&
         then->mtime == now->mtime && (then->links > 1 || then->ctime == now->ctime);
}

[[noreturn]] void throw_conflict(const std::vector<std::string>& paths) {
  throw SandboxError("conflict: also changed outside the sandbox: " + name_some(paths));
}

// Keeps holes, or a sparse file would fill the disk.
bool copy_bytes(int from, int to, off_t size) {
  off_t at = 0;
  while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
    const off_t end = lseek(from, at, SEEK_HOLE);
    if (end < 0 || lseek(to, at, SEEK_SET) < 0) return false;
    while (at < end) {
      if (retry([&] { return sendfile(to, from, &at, end - at); }) <= 0) return false;
    }
  }
  return errno == ENXIO && ftruncate(to, size) == 0;
}

bool copy_entry(const Entry& from, int folder, const std::string& name) {
  if (S_ISLNK(from.node.mode)) return symlinkat(from.content().c_str(), folder, name.c_str()) == 0;
  if (!S_ISREG(from.node.mode)) {
    return mknodat(folder, name.c_str(), from.node.mode, from.device()) == 0;
  }
  const TemporaryMode opened_up(from.handle.get(), S_IRUSR);
  const Fd source = open_path(fd_link(from.handle.get()), O_RDONLY);
  if (!source) return false;
  Fd copy = open_at(folder, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  // A network file system reports a full disk on close.
  return copy && copy_bytes(source.get(), copy.get(), from.node.size) && close(copy.release()) == 0;
}

class Commit {
 public:
  Commit(const Record& record, const Plan& plan, bool resuming)
      : record_(record),
        steps_(plan.steps),
        resuming_(resuming),
        upper_(record.upper(), S_IRUSR | S_IXUSR),
        lower_(record.folder, S_IRWXU) {}

  void run(const std::function<void()>& on_first_change) {
    if (require(lower_, ".").node.inode != record_.folder_inode) throw_conflict({record_.folder});
    check_for_conflicts();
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

 private:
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
    Entry source = require(upper_, step.path);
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
           has(step.after->mode, list_attributes(require(upper_, step.path)));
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
    if (!step.contested && is_unchanged(step.before, present->node)) return true;
    if (!step.after || !same_content(source_of(step), *present)) return false;
    // Reading it may have changed its mode for a moment.
    seen_.back()->ctime = make_entry(duplicate(present->handle.get())).node.ctime;
    return true;
  }

  void check_for_conflicts() {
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
    if (!conflicts.empty()) throw_conflict(conflicts);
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

  void stage(size_t index) {
    const Step& step = steps_[index];
    if (!step.after || step.after->is_folder()) return;
    const Entry source = source_of(step);
    const std::string name = cat(index);
    const auto link = [&](int folder, const std::string& from) {
      return linkat(folder, from.c_str(), staging_.get(), name.c_str(), 0) == 0;
    };
    // On one file system nothing is copied.
    if (link(parent_of(upper_, step.path), base_name(step.path))) {
      remove_overlay_marks(source);
      return;
    }
    const auto [first, is_first] = copies_.emplace(source.node.inode, name);
    if (!is_first && link(staging_.get(), first->second)) return;
    if (!copy_entry(source, staging_.get(), name)) fail(cat("write ", quote(step.path)));
    const Entry copy = make_entry(open_at(staging_.get(), name, O_PATH | O_NOFOLLOW));
    copy_access(source, *step.after, copy, step.path);
    set_times(copy, step.after->atime, step.after->mtime, step.path);
  }

  // Staging takes time, so each path is looked at once more just before it is lost.
  void confirm(size_t index) {
    const std::optional<Entry> present = lower_.find(steps_[index].path);
    if (!is_unchanged(seen_[index], present ? std::optional(present->node) : std::nullopt)) {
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
    if (!step.after || (step.after->is_folder() && seen_[index])) return;
    confirm(index);
    const int parent = parent_of(lower_, step.path);
    const std::string name = base_name(step.path);
    const int result = step.after->is_folder()
                           ? mkdirat(parent, name.c_str(), S_IRWXU)
                           : renameat(staging_.get(), cat(index).c_str(), parent, name.c_str());
    if (result != 0) fail(cat("write ", quote(step.path)));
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
      copy_access(require(upper_, step.path), *step.after, folder, step.path);
    }
    // Caches trust a folder's time, so it must not fall back behind a change made outside.
    const std::optional<Node>& seen = seen_[index];
    const bool shared =
        !resuming_ && seen && seen->mtime >= record_.started && seen->ctime >= record_.started;
    set_times(folder, step.after->atime, shared ? now() : step.after->mtime, step.path);
  }

  const Record& record_;
  const std::vector<Step>& steps_;
  bool resuming_;
  Tree upper_;
  Tree lower_;
  Fd staging_;                                   // holds each new file under its step's number
  std::vector<std::optional<Node>> seen_;        // what is in the folder, for each step
  std::map<std::uint64_t, std::string> copies_;  // by the layer's inode, to keep hard links
};

}  // namespace

void apply_plan(const Record& record, const Plan& plan, bool resuming,
                const std::function<void()>& on_first_change) {
  if (!plan.stranded.empty()) {
    throw SandboxError(
        cat("conflict: moved to a denied or protected path, which is never written: ",
            name_some(plan.stranded)));
  }
  const auto matters = [&](const Step& step) {
    return step.changed || (step.before && step.after && step.before->mtime != step.after->mtime &&
                            step.before->ctime < record.started);
  };
  if (std::ranges::any_of(plan.steps, matters)) Commit(record, plan, resuming).run(on_first_change);
}

void remove_staging(const Record& record) {
  if (const Fd root = open_root(record.folder)) remove_tree(staging_name(record), root.get());
}

}  // namespace sandlock::workspace
