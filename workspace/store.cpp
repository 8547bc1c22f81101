#include "workspace/store.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "workspace/format.hpp"

namespace sandlock::workspace {
namespace {

// In the order of their renames, so that a search misses none on its way.
constexpr std::array kRecordNames{kScratch, kRunning, kKept, kScratch};

}  // namespace

bool exists(const std::string& path, int folder) {
  return faccessat(folder, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_private(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

std::string future_path(const std::string& path) {
  if (auto real = real_path(path)) return std::move(*real);
  return join_path(future_path(parent_path(path)), base_name(path));
}

std::vector<std::string> store_paths(std::string_view kind) {
  std::vector<std::string> paths;
  std::optional<std::string> state = environment("XDG_STATE_HOME");
  if (!state || !state->starts_with('/')) {
    std::optional<std::string> home = environment("HOME");
    if (!home || !home->starts_with('/')) home = account_home();
    struct stat info{};
    const bool ours = home && stat(home->c_str(), &info) == 0 && info.st_uid == geteuid();
    state = ours ? std::optional(join_path(*home, ".local/state")) : std::nullopt;
  }
  if (state) paths.push_back(join_path(*state, cat("sandlock/", kind)));
  paths.push_back(cat("/var/tmp/sandlock-", kind, '-', geteuid()));
  return paths;
}

std::vector<std::string> all_stores() {
  std::vector<std::string> paths;
  for (const char* kind : {"workspaces", "images"}) {
    for (const std::string& path : store_paths(kind)) paths.push_back(future_path(path));
  }
  return paths;
}

std::string make_store(const std::string& project, std::string_view kind) {
  for (const std::string& path : store_paths(kind)) {
    const std::string real = future_path(path);
    const bool is_inside = !project.empty() && is_within(real, project);
    if (!is_inside && make_folders(path, S_IRWXU) && is_private(path)) return real;
  }
  throw SandboxError(cat("there is no place to store ", kind,
                         "; set XDG_STATE_HOME to a writable folder",
                         project.empty() ? "" : " outside " + quote(project)));
}

std::vector<std::string> stored_paths(std::string_view kind) {
  std::vector<std::string> paths;
  for (const std::string& given : store_paths(kind)) {
    if (!is_private(given)) continue;
    const std::string store = future_path(given);
    const Fd listing = open_path(store, O_RDONLY | O_DIRECTORY);
    // Inside a sandbox it may be denied. Any other failure must not pass for an empty store.
    if (!listing && errno != EACCES && errno != ENOENT) fail("list " + quote(store));
    for_each_entry(listing.get(), [&](const char* name, unsigned char) {
      paths.push_back(join_path(store, name));
    });
  }
  return paths;
}

Fd lock_folder(const std::string& path, int flags) {
  Fd folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat info{};
  if (!folder || retry([&] { return flock(folder.get(), flags); }) != 0 ||
      fstat(folder.get(), &info) != 0 || info.st_nlink == 0) {
    return {};
  }
  return folder;
}

bool store_file(int folder, const std::string& name, std::string_view content) {
  const std::string draft = cat("new-", gettid());
  const Fd file = open_at(folder, draft, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  if (file && write_all(file.get(), content) &&
      renameat(folder, draft.c_str(), folder, name.c_str()) == 0) {
    return true;
  }
  const int error = errno;
  unlinkat(folder, draft.c_str(), 0);
  errno = error;
  return false;
}

Record read_record(const std::string& path) {
  std::optional<std::string> text;
  for (const char* name : kRecordNames) {
    if (!text) text = read_file(join_path(path, name));
  }
  Record record = decode_record(text.value_or(""));
  // One that was set aside has been renamed with its layer inside.
  if (std::string inner = join_path(path, base_name(record.layer.path)); exists(inner)) {
    record.layer.path = std::move(inner);
  }
  return record;
}

std::optional<Record> try_record(const std::string& path) {
  try {
    return read_record(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::vector<std::string>> foundations_of(const std::string& path) {
  const auto has_record = [&] {
    return std::ranges::any_of(kRecordNames,
                               [&](const char* name) { return exists(join_path(path, name)); });
  };
  std::vector<std::string> paths;
  if (!has_record()) return paths;  // it is being made, and its maker has locked them
  const std::optional<Record> record = try_record(path);
  if (!record) return has_record() ? std::nullopt : std::optional(paths);
  if (!record->root.empty()) paths.push_back(record->root);
  for (const Layer& layer : record->below) paths.push_back(layer.path);
  return paths;
}

std::vector<std::string> names_standing_on(const std::string& folder, Unreadable unreadable) {
  const auto lies_there = [&](const std::string& path) { return is_within(path, folder); };
  std::vector<std::string> names;
  for (const std::string& other : stored_paths()) {
    const auto paths = foundations_of(other);
    if (paths ? std::ranges::any_of(*paths, lies_there) : unreadable == Unreadable::Counts) {
      names.push_back(base_name(other));
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace sandlock::workspace
