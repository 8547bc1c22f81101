// Making, finding and removing a workspace. committing.cpp has the rest of the class.
#include "workspace/workspace.hpp"

#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "workspace/commit.hpp"
#include "workspace/copy.hpp"
#include "workspace/format.hpp"
#include "workspace/git_index.hpp"
#include "workspace/store.hpp"
#include "workspace/upkeep.hpp"

namespace sandlock::workspace {
namespace {

constexpr std::array kSides{Side::Project, Side::Root};

// A time after every ctime so far, and no later than any to come. File times follow a coarse
// clock, which newer kernels advance when a file is changed just after it was examined.
Time stamp_start(int folder) {
  const Time start = now();
  for (int tries = 0;; ++tries) {
    timespec coarse{};
    clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
    futimens(folder, nullptr);
    if (make_entry(duplicate(folder)).node.ctime > start ||
        Time(coarse.tv_sec, coarse.tv_nsec) > start) {
      return start;
    }
    if (tries > 0) std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

Entry open_folder(const std::string& path) {
  Fd folder = open_root(path);
  if (!folder) fail(cat("open ", quote(path)));
  return make_entry(std::move(folder));
}

std::string derive_name(const std::string& name, std::string_view kind) {
  constexpr size_t kLongestStem = 48;
  constexpr size_t kRandomSize = 6;
  const std::string stem = name.substr(0, std::min(name.find(cat('.', kind, '-')), kLongestStem));
  return cat(stem, '.', kind, '-', lower(random_letters(kRandomSize)));
}

void require_no_loss(const std::string& name, const Record& record, const Record& added) {
  Record next = record;
  add_guards(next, added);
  std::vector<std::string> lost = scan_layer(next).withheld;
  if (lost.empty()) return;
  const std::vector<Change> work = scan_layer(record).changes();
  std::erase_if(lost, [&](const std::string& path) {
    return std::ranges::none_of(work, [&](const Change& one) { return is_within(one.path, path); });
  });
  if (lost.empty()) return;
  throw PolicyError(cat("the new guards would keep the earlier work on ", name_some(lost),
                        " from ever being committed; first run `sandlock commit ", name, " PATH`"));
}

}  // namespace

Workspace Workspace::reserve(const std::string& store, const std::string& name) {
  check_sandbox_name(name);
  for (const std::string& any : store_paths()) {
    const std::string path = join_path(any, name);
    if (!exists(join_path(path, kKept)) || !is_private(any)) continue;
    const bool is_snapshot = try_record(path).value_or(Record{}).is_snapshot;
    throw PolicyError(cat(is_snapshot ? "a snapshot" : "a kept workspace", " is named ",
                          quote(name), "; run ",
                          is_snapshot ? "" : cat("`sandlock commit ", name, "` or "),
                          "`sandlock discard ", name, "`, or choose another name"));
  }
  const std::string path = join_path(store, name);
  // Another sandlock's sweep may take the folder before it is locked.
  for (int tries = 0;; ++tries) {
    if (mkdir(path.c_str(), S_IRWXU) != 0 || tries == 100) {
      if (errno != EEXIST) fail(cat("create ", quote(path)));
      throw PolicyError(cat("a workspace named ", quote(name), " is in use; choose another name"));
    }
    if (Fd lock = lock_folder(path, LOCK_EX)) return {path, std::move(lock)};
  }
}

Workspace Workspace::create(const std::string& name, Record record,
                            const std::optional<std::string>& storage) {
  sweep();
  Workspace made = reserve(make_store(record.folder), name);
  try {
    const std::string place = storage ? future_path(absolute_path(*storage)) : made.path_;
    record.layer = {.has_project = !record.folder.empty(), .has_root = !record.root.empty()};
    if (record.layer.has_project) {
      if (is_within(place, record.folder)) {
        throw PolicyError(cat("--fs-storage must lie outside ", quote(record.folder)));
      }
      record.layer.started = stamp_start(made.lock_.get());
      record.layer.indexes = read_indexes(record.folder);
      if (record.folder_inode == 0) record.folder_inode = open_folder(record.folder).node.inode;
    } else {
      record.layer.started = now();
    }
    made.record_ = std::move(record);
    made.make_layer(place);
    made.prepare_for_mount();
    for (const Side side : kSides) {
      if (!made.record_.layer.has(side)) continue;
      // The root of an overlay is its upper folder, which nothing copies up.
      const std::vector<Layer> layers = made.record_.layers(side);
      const std::string upper = layers.front().upper(side);
      const Entry model =
          open_folder(layers.size() > 1 ? layers[1].upper(side) : made.record_.lower(side));
      copy_access(model, model.node, open_folder(upper), upper);
      set_times(open_folder(upper), model.node.atime, model.node.mtime, upper);
    }
  } catch (...) {
    made.discard();
    throw;
  }
  return made;
}

void Workspace::write(const char* file, std::string_view content) const {
  if (!store_file(lock_.get(), file, content)) fail("write the workspace's record");
}

void Workspace::make_layer(const std::string& place) {
  // The record comes first, so that a crash leaves nothing that a sweep cannot find.
  Layer& layer = record_.layer;
  layer.path = join_path(place, cat(kLayerPrefix, name(), '-', getpid(), '-', now().second));
  write(kScratch, encode_record(record_));
  bool made = make_folders(layer.path, S_IRWXU);
  for (const Side side : kSides) {
    if (layer.has(side)) made = made && mkdir(layer.upper(side).c_str(), S_IRWXU) == 0;
  }
  if (!made) fail(cat("create the layer in ", quote(place)));
}

void Workspace::prepare_for_mount() const {
  const std::string place = quote(parent_path(record_.layer.path));
  for (const Side side : kSides) {
    if (!record_.layer.has(side)) continue;
    const std::string work = record_.layer.work(side);
    if (mkdir(work.c_str(), S_IRWXU) != 0) fail(cat("create the layer in ", place));
    // Without these, overlayfs mounts all the same and then cannot replace a folder.
    if (setxattr(work.c_str(), "user.sandlock", "", 0, 0) != 0) {
      fail(cat("set extended attributes in ", place, " (--fs-storage names another place)"));
    }
  }
}

Workspace Workspace::find(const std::string& name, int lock_flags) {
  check_sandbox_name(name);
  std::vector<std::string> others;
  for (const std::string& path : stored_paths()) {
    if (base_name(path) != name) {
      others.push_back(base_name(path));
      continue;
    }
    // `list` holds the lock for an instant.
    for (int tries = 0; tries < 20; ++tries) {
      if (Fd lock = lock_folder(path, lock_flags | LOCK_NB)) return {path, std::move(lock)};
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    throw SandboxError(cat("workspace ", quote(name), " is in use; wait for its sandbox to end"));
  }
  throw SandboxError(cat("no kept workspace or snapshot is named ", quote(name),
                         " (see `sandlock list --all`)", suggestion(name, others)));
}

bool Workspace::is_kept(const std::string& name) {
  return std::ranges::any_of(stored_paths(), [&](const std::string& path) {
    return base_name(path) == name && exists(join_path(path, kKept)) &&
           lock_folder(path, LOCK_SH | LOCK_NB);
  });
}

Workspace Workspace::open(const std::string& name) {
  sweep(name);
  Workspace found = find(name, LOCK_SH);
  const auto read = [&](const auto& reading) {
    try {
      reading();
    } catch (const Error& error) {
      throw SandboxError(cat("cannot use workspace ", quote(name), ": ", error.what()));
    }
  };
  read([&] { found.record_ = read_record(found.path_); });
  if (found.record_.is_snapshot && exists(kKept, found.lock_.get())) return found;
  found.lock_.reset();
  found = find(name, LOCK_EX);
  read([&] {
    if (!exists(kKept, found.lock_.get())) throw SandboxError("it has been removed");
    found.record_ = read_record(found.path_);
    for (const char* file : {kPlan, kJournal}) {
      const std::string text = read_file(file, found.lock_.get()).value_or("");
      if (!text.empty()) found.plan_ = decode_plan(text);
    }
  });
  return found;
}

Workspace Workspace::borrow(const std::string& path) {
  Workspace borrowed(path, open_path(path, O_RDONLY | O_DIRECTORY));
  borrowed.record_ = read_record(path);
  return borrowed;
}

std::optional<Workspace> Workspace::seize(const std::string& path) {
  Workspace seized(path, lock_folder(path, LOCK_EX | LOCK_NB));
  if (!seized.lock_) return std::nullopt;
  seized.record_ = try_record(path).value_or(Record{});
  return seized;
}

void Workspace::discard(const std::string& name, bool force) {
  sweep();
  Workspace found = find(name, LOCK_EX);
  if (!force && found.is_interrupted()) throw SandboxError(found.advice());
  found.record_ = try_record(found.path_).value_or(Record{});
  if (const auto above = found.names_above(); !above.empty()) {
    throw SandboxError(cat("snapshot ", quote(name), " is needed by ", name_some(above),
                           "; end or discard what stands on it first"));
  }
  found.discard();
  if (exists(found.path_)) fail(cat("remove all of workspace ", quote(name)));
}

std::vector<std::string> Workspace::names_above() const {
  // Two that cannot be read would otherwise hold each other for good.
  if (is_unreadable()) return names_standing_on(path_, Unreadable::Ignored);
  return record_.is_snapshot ? names_standing_on(record_.layer.path) : std::vector<std::string>();
}

void Workspace::discard() {
  // From here on a sweep finishes the job.
  for (const char* state : {kRunning, kKept}) renameat(lock_.get(), state, lock_.get(), kScratch);
  if (!record_.layer.path.empty()) {
    if (record_.layer.has_project) remove_staging(record_);
    if (!remove_tree(record_.layer.path)) return;
  }
  remove_tree(path_);
}

bool Workspace::holds_work() {
  const auto is_written = [&](Side side) {
    return record_.layer.has(side) &&
           !Tree(record_.layer.upper(side), S_IRUSR | S_IXUSR).names(".").empty();
  };
  try {
    if (record_.wants_root && is_written(Side::Root)) return true;
    return is_written(Side::Project) && (!plan().changes().empty() || !plan().too_deep.empty());
  } catch (const Error&) {
    return exists(record_.layer.upper(main_side()));  // the project may be back one day
  }
}

void Workspace::keep() {
  for (const char* state : {kScratch, kRunning}) {
    if (renameat(lock_.get(), state, lock_.get(), kKept) != 0 && errno != ENOENT) {
      fail("keep the workspace");
    }
  }
}

void Workspace::set_aside_if_abandoned() {
  check(renameat(lock_.get(), kScratch, lock_.get(), kRunning), "keep the workspace");
}

void Workspace::set_aside(bool counts) {
  for (const Side side : kSides) remove_tree(record_.layer.work(side));  // makes room, too
  // Without this it merely stays for good.
  static_cast<void>(
      store_file(lock_.get(), kExpiring, counts ? cat(disk_usage(record_.layer.path)) : ""));
  const std::string moved = join_path(parent_path(path_), derive_name(name(), "aside"));
  if (rename(path_.c_str(), moved.c_str()) == 0) {
    if (is_within(record_.layer.path, path_))
      record_.layer.path = rebase(record_.layer.path, path_, moved);
    path_ = moved;
  }
  keep();
}

void add_guards(Record& record, const Record& more) {
  for (const Guards& guards : more.guards) {
    if (std::ranges::count(record.guards, guards) == 0) record.guards.push_back(guards);
  }
}

void Workspace::go_on(const Record& added) {
  require_whole();
  if (record_.layer.has_project) {
    require_no_loss(name(), record_, added);
    remove_staging(record_);  // it holds other names for the layer's files
    // The new sandbox sees the project as it is now, so only today's conflicts carry over.
    const Time start = stamp_start(lock_.get());
    auto indexes = read_indexes(record_.folder);
    std::vector<std::string> contested = find_conflicts(record_, scan_layer(record_));
    if (plan_) std::ranges::move(find_conflicts(record_, *plan_), std::back_inserter(contested));
    record_.contested = std::move(contested);
    for (const auto& [path, sum] : record_.layer.indexes) {
      if (exists(join_path(record_.layer.upper(), path))) indexes[path] = sum;
    }
    record_.layer.indexes = std::move(indexes);
    record_.layer.started = start;
    for (Layer& layer : record_.below) layer.started = start;
  }
  add_guards(record_, added);
  write(kKept, encode_record(record_));
  plan_.reset();
  for (const char* file : {kPlan, kExpiring}) {
    if (unlinkat(lock_.get(), file, 0) != 0 && errno != ENOENT) fail("reopen the workspace");
  }
  // overlayfs leaves a mark there, to refuse a second mount of what it did not flush.
  for (const Side side : kSides) remove_tree(record_.layer.work(side));
  prepare_for_mount();
}

Workspace Workspace::snapshot(const std::optional<std::string>& name) const {
  if (record_.is_snapshot) {
    throw PolicyError(
        cat(quote(this->name()), " is a snapshot already; start from it with --from"));
  }
  require_whole();
  if (record_.below.size() >= kLongestChain) {
    throw PolicyError(cat("a chain can be ", kLongestChain, " snapshots long, and ",
                          quote(this->name()), " stands on that many; commit it, and start anew"));
  }
  sweep();
  Workspace made = reserve(parent_path(path_), name.value_or(derive_name(this->name(), "fork")));
  try {
    made.record_ = record_;
    made.record_.is_snapshot = true;
    const std::string place = parent_path(record_.layer.path);
    made.make_layer(place == path_ ? made.path_ : place);
    for (const Side side : kSides) {
      if (record_.layer.has(side))
        copy_layer(record_.layer.upper(side), made.record_.layer.upper(side));
    }
    if (!name) made.write(kExpiring, "");
  } catch (...) {
    made.discard();
    throw;
  }
  return made;
}

Record Workspace::record_on_top() const {
  Record top = record_;
  top.below.insert(top.below.begin(), record_.layer);
  top.layer = {};
  top.base = name();
  top.is_snapshot = false;
  return top;
}

}  // namespace sandlock::workspace
