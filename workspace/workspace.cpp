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
#include "protocol/name_lock.hpp"
#include "workspace/commit.hpp"
#include "workspace/format.hpp"

namespace sandlock::workspace {
namespace {

// A workspace's state is the names of its two files, so that a rename changes it even on a full
// disk. The record is one of the first two, and the plan one of the others.
constexpr const char* kScratch = "scratch.json";
constexpr const char* kKept = "workspace.json";
constexpr const char* kPlan = "plan.json";
constexpr const char* kJournal = "journal.json";

bool exists(const std::string& path, int folder = AT_FDCWD) {
  return faccessat(folder, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_private(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

// The real path of a folder that may not exist yet.
std::string future_path(const std::string& path) {
  if (auto real = real_path(path)) return std::move(*real);
  return join_path(future_path(parent_path(path)), base_name(path));
}

// Best first. Both outlive a reboot.
std::vector<std::string> store_paths() {
  std::vector<std::string> paths;
  std::optional<std::string> state = environment("XDG_STATE_HOME");
  if (!state || !state->starts_with('/')) {
    std::optional<std::string> home = environment("HOME");
    if (!home || !home->starts_with('/')) home = account_home();
    struct stat info{};
    const bool ours = home && stat(home->c_str(), &info) == 0 && info.st_uid == geteuid();
    state = ours ? std::optional(join_path(*home, ".local/state")) : std::nullopt;
  }
  if (state) paths.push_back(join_path(*state, "sandlock/workspaces"));
  paths.push_back(cat("/var/tmp/sandlock-workspaces-", geteuid()));
  return paths;
}

// Never inside `folder`, where any sandbox that is granted the project could rewrite it.
std::string make_store(const std::string& folder) {
  for (const std::string& path : store_paths()) {
    const std::string real = future_path(path);
    if (!is_within(real, folder) && make_folders(path, S_IRWXU) && is_private(path)) return real;
  }
  throw SandboxError(
      cat("--workdir has no place for its records; set XDG_STATE_HOME to a "
          "writable folder outside ",
          quote(folder)));
}

std::vector<std::string> workspace_paths() {
  std::vector<std::string> paths;
  for (const std::string& store : store_paths()) {
    if (!is_private(store)) continue;
    const Fd listing = open_path(store, O_RDONLY | O_DIRECTORY);
    for_each_entry(listing.get(), [&](const char* name, unsigned char) {
      paths.push_back(join_path(store, name));
    });
  }
  return paths;
}

// Empty if the folder is gone, or if it is locked and `flags` say not to wait.
Fd lock_folder(const std::string& path, int flags) {
  Fd folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat info{};
  if (!folder || retry([&] { return flock(folder.get(), flags); }) != 0 ||
      fstat(folder.get(), &info) != 0 || info.st_nlink == 0) {
    return {};
  }
  return folder;
}

void store_file(int folder, const char* name, std::string_view content) {
  const Fd file = open_at(folder, "new", O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  if (!file || !write_all(file.get(), content) || renameat(folder, "new", folder, name) != 0) {
    fail("write the workspace's record");
  }
}

std::optional<Record> try_record(const std::string& path) {
  try {
    return decode_record(read_file(path).value_or(""));
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Those whose record has this name, and that no sandlock is using.
std::vector<Summary> summarise_unlocked(const char* record_name) {
  std::vector<Summary> found;
  for (const std::string& path : workspace_paths()) {
    if (!exists(join_path(path, record_name)) || !lock_folder(path, LOCK_SH | LOCK_NB)) continue;
    const Record record = try_record(join_path(path, record_name)).value_or(Record{});
    found.push_back({base_name(path), record.folder, record.started.first,
                     exists(join_path(path, kJournal)), record.layer});
  }
  std::ranges::sort(found, {}, &Summary::name);
  return found;
}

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

}  // namespace

Workspace Workspace::create(const std::string& name, Record record,
                            const std::optional<std::string>& storage) {
  sweep();
  for (const std::string& store : store_paths()) {
    if (is_private(store) && exists(cat(store, '/', name, '/', kKept))) {
      throw PolicyError(cat("a kept workspace is named ", quote(name), "; run `sandlock commit ",
                            name, "` or `sandlock discard ", name, "`, or choose another name"));
    }
  }
  const std::string path = join_path(make_store(record.folder), name);
  Fd lock;
  // Another sandlock's sweep may take the folder before it is locked.
  for (int tries = 0; !lock; ++tries) {
    if (mkdir(path.c_str(), S_IRWXU) != 0 || tries == 100) {
      if (errno != EEXIST) fail(cat("create ", quote(path)));
      throw PolicyError(cat("a workspace named ", quote(name), " is in use; choose another name"));
    }
    lock = lock_folder(path, LOCK_EX);
  }
  Workspace made(path, std::move(lock));
  made.record_ = std::move(record);
  try {
    made.make_layer(storage);
  } catch (...) {
    made.discard();
    throw;
  }
  return made;
}

void Workspace::make_layer(const std::optional<std::string>& storage) {
  const std::string place = storage ? future_path(absolute_path(*storage)) : path_;
  if (is_within(place, record_.folder)) {
    throw PolicyError(cat("--fs-storage must lie outside ", quote(record_.folder)));
  }
  record_.started = stamp_start(lock_.get());
  Fd folder = open_root(record_.folder);
  if (!folder) fail(cat("open ", quote(record_.folder)));
  const Entry lower = make_entry(std::move(folder));
  record_.folder_inode = lower.node.inode;

  // The record comes first, so that a crash leaves nothing that a sweep cannot find.
  Record complete = record_;
  complete.layer =
      join_path(place, cat(kLayerPrefix, base_name(path_), '-', getpid(), '-', now().second));
  store_file(lock_.get(), kScratch, encode_record(complete));
  if (!make_folders(place, S_IRWXU) || mkdir(complete.layer.c_str(), S_IRWXU) != 0) {
    fail(cat("create the layer in ", quote(place)));
  }
  record_ = std::move(complete);
  if (mkdir(record_.upper().c_str(), S_IRWXU) != 0 || mkdir(record_.work().c_str(), S_IRWXU) != 0) {
    fail(cat("create the layer in ", quote(place)));
  }
  // Without these, overlayfs mounts all the same and then cannot replace a folder.
  if (setxattr(record_.work().c_str(), "user.sandlock", "", 0, 0) != 0) {
    fail(cat("set extended attributes in ", quote(place), " (--fs-storage names another place)"));
  }
  // The root of an overlay is its upper folder, which nothing copies up.
  const Entry upper = make_entry(open_path(record_.upper(), O_PATH | O_DIRECTORY | O_NOFOLLOW));
  copy_access(lower, lower.node, upper, record_.upper());
  set_times(upper, lower.node.atime, lower.node.mtime, record_.upper());
}

Workspace Workspace::find(const std::string& name) {
  check_sandbox_name(name);
  sweep();
  std::vector<std::string> others;
  for (const std::string& path : workspace_paths()) {
    if (base_name(path) != name) {
      others.push_back(base_name(path));
      continue;
    }
    // `list` holds the lock for an instant.
    for (int tries = 0; tries < 20; ++tries) {
      if (Fd lock = lock_folder(path, LOCK_EX | LOCK_NB)) return {path, std::move(lock)};
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    throw SandboxError(cat("workspace ", quote(name), " is in use; wait for its sandbox to end"));
  }
  throw SandboxError(cat("no kept workspace is named ", quote(name), " (see `sandlock list --all`)",
                         suggestion(name, others)));
}

Workspace Workspace::open(const std::string& name) {
  Workspace found = find(name);
  const int folder = found.lock_.get();
  try {
    found.record_ = decode_record(read_file(kKept, folder).value_or(""));
    for (const char* file : {kPlan, kJournal}) {
      if (const auto text = read_file(file, folder)) found.plan_ = decode_plan(*text);
    }
  } catch (const Error& error) {
    throw SandboxError(cat("cannot use workspace ", quote(name), ": ", error.what()));
  }
  return found;
}

void Workspace::discard(const std::string& name, bool force) {
  Workspace found = find(name);
  if (!force && exists(kJournal, found.lock_.get())) throw SandboxError(found.advice());
  found.record_ = try_record(join_path(found.path_, kKept)).value_or(Record{});
  found.discard();
  if (exists(found.path_)) fail(cat("remove all of workspace ", quote(name)));
}

std::vector<Summary> Workspace::list() {
  return summarise_unlocked(kKept);
}

std::vector<Summary> Workspace::abandoned() {
  return summarise_unlocked(kScratch);
}

void Workspace::sweep(const std::optional<std::string>& only) {
  for (const std::string& path : workspace_paths()) {
    if ((only && base_name(path) != *only) || exists(join_path(path, kKept))) continue;
    Workspace dead(path, lock_folder(path, LOCK_EX | LOCK_NB));
    if (!dead.lock_ || exists(kKept, dead.lock_.get())) continue;
    dead.record_ = try_record(join_path(path, kScratch)).value_or(Record{});
    dead.discard();
  }
}

std::vector<std::string> Workspace::stores() {
  std::vector<std::string> paths = store_paths();
  std::ranges::transform(paths, paths.begin(), future_path);
  return paths;
}

const Plan& Workspace::plan() {
  if (!plan_) plan_ = scan_layer(record_);
  return *plan_;
}

void Workspace::keep() {
  if (renameat(lock_.get(), kScratch, lock_.get(), kKept) != 0 && errno != ENOENT) {
    fail("keep the workspace");
  }
}

void Workspace::seal() {
  if (exists(kPlan, lock_.get()) || exists(kJournal, lock_.get())) return;
  store_file(lock_.get(), kPlan, encode_plan(plan()));
}

void Workspace::commit(bool force) {
  // Two commits at once could each pass the check for conflicts.
  Fd turn = lock_folder(parent_path(path_), LOCK_EX);
  const int folder = lock_.get();
  const bool resuming = exists(kJournal, folder);
  if (force) {
    remove_staging(record_);
    plan_ = overrule_conflicts(record_, plan());
    record_.folder_inode = make_entry(open_root(record_.folder)).node.inode;
    store_file(folder, resuming ? kJournal : kPlan, encode_plan(*plan_));
  }
  seal();
  apply_plan(record_, plan(), resuming, [&] {
    if (!resuming) check(renameat(folder, kPlan, folder, kJournal), "start the commit's journal");
  });
  turn.reset();
  discard();
}

void Workspace::discard() {
  // From here on a sweep finishes the job.
  renameat(lock_.get(), kKept, lock_.get(), kScratch);
  if (!record_.layer.empty()) {
    remove_staging(record_);
    if (!remove_tree(record_.layer)) return;
  }
  remove_tree(path_);
}

std::string Workspace::advice() const {
  const std::string name = base_name(path_);
  if (exists(kJournal, lock_.get())) {
    return cat("the workspace is partly applied: `sandlock commit ", name,
               "` finishes it (with --force to win conflicts), and `sandlock discard --force ",
               name, "` loses the rest");
  }
  return cat("the workspace is kept: see `sandlock diff ", name, "`, then run `sandlock commit ",
             name, "` (with --force to win conflicts) or `sandlock discard ", name, "`");
}

void sweep_crashed(const protocol::RuntimeFolder& folder) {
  const std::vector<std::string> names = protocol::crashed_names(folder);
  for (const std::string& name : names) protocol::clear_crashed(folder, name);
  if (!names.empty()) Workspace::sweep();
}

std::string describe_withheld(const Plan& plan) {
  return "left out, being denied or protected: " + name_some(plan.withheld);
}

}  // namespace sandlock::workspace
