#include "explain/path_use.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/path_calls.hpp"
#include "confine/syscalls.hpp"
#include "explain/interpreter.hpp"

namespace sandlock::explain {
namespace {

using enum Operation;

constexpr int kMostLinks = 8;

// A path and the descriptor that it starts from.
struct Place {
  int folder = AT_FDCWD;
  std::optional<std::string> path;
};

// A name in a folder that exists.
struct Entry {
  Fd folder;
  std::string name;
  bool exists = false;
};

mode_t type_of(const Fd& handle) {
  struct stat status{};
  return handle && fstat(handle.get(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

// Nothing for a pipe, a socket or a file with no name, none of which a grant can cover.
std::optional<std::string> name_of(const Fd& handle) {
  struct stat status{};
  if (!handle || fstat(handle.get(), &status) != 0 || status.st_nlink == 0) return std::nullopt;
  auto path = read_link(fd_link(handle.get()));
  return path && path->starts_with('/') ? path : std::nullopt;
}

std::optional<Entry> find_entry(const Caller& caller, const Place& place) {
  if (!place.path) return std::nullopt;
  std::string path = *place.path;
  while (path.ends_with('/')) path.pop_back();
  Entry entry{.name = path.substr(path.rfind('/') + 1)};
  if (entry.name.empty() || entry.name == "." || entry.name == "..") return std::nullopt;
  entry.folder = caller.resolve(place.folder, parent_path(path), true);
  if (type_of(entry.folder) != S_IFDIR) return std::nullopt;
  entry.exists = static_cast<bool>(open_at(entry.folder.get(), entry.name, O_PATH | O_NOFOLLOW));
  if (!entry.exists && errno != ENOENT) return std::nullopt;
  return entry;
}

std::optional<PathUse> use_of_entry(Operation operation, Entry entry) {
  const auto folder = name_of(entry.folder);
  if (!folder) return std::nullopt;
  return PathUse{operation, join_path(*folder, entry.name), *folder, std::move(entry.folder),
                 W_OK | X_OK};
}

bool is_public(std::string path) {
  for (; path != "/"; path = parent_path(path)) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return true;
    if ((status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH)) == 0) return false;
  }
  return true;
}

class Decoder {
 public:
  explicit Decoder(const Caller& caller) : caller_(caller) {}

  std::vector<PathUse> decode() {
    decode_current();
    decode_legacy();
    return std::move(uses_);
  }

 private:
  void decode_current() {
    switch (caller_.number) {
      case SYS_openat:
        return open(at(0), number(2));
      case SYS_openat2:
        return open_how();
      case SYS_execve:
        return execute(plain(0));
      case SYS_execveat:
        return execute(at(0));
      case SYS_truncate:
        return open(plain(0), O_WRONLY);
      case SYS_mkdirat:
      case SYS_mknodat:
        return create(at(0));
      case SYS_symlinkat:
        return create(at(1));
      case SYS_unlinkat:
        return remove(at(0));
      case SYS_linkat:
        return link(at(0), at(2), (number(4) & AT_SYMLINK_FOLLOW) != 0);
#ifdef SYS_renameat
      case SYS_renameat:
        return rename(at(0), at(2), 0);
#endif
      case SYS_renameat2:
        return rename(at(0), at(2), number(4));
      default:
        return;
    }
  }

  void decode_legacy() {
#ifdef SYS_open
    switch (caller_.number) {
      case SYS_open:
        return open(plain(0), number(1));
      case SYS_creat:
        return open(plain(0), O_WRONLY | O_CREAT | O_TRUNC);
      case SYS_mkdir:
      case SYS_mknod:
        return create(plain(0));
      case SYS_symlink:
        return create(plain(1));
      case SYS_unlink:
      case SYS_rmdir:
        return remove(plain(0));
      case SYS_link:
        return link(plain(0), plain(1), false);
      case SYS_rename:
        return rename(plain(0), plain(1), 0);
      default:
        return;
    }
#endif
  }

  [[nodiscard]] unsigned number(size_t index) const {
    return static_cast<unsigned>(caller_.arguments.at(index));
  }
  [[nodiscard]] Place plain(size_t index) const {
    return {AT_FDCWD, caller_.read_path(caller_.arguments.at(index))};
  }
  [[nodiscard]] Place at(size_t index) const {
    return {static_cast<int>(number(index)), plain(index + 1).path};
  }

  void add(std::optional<PathUse> use) {
    if (use) uses_.push_back(std::move(*use));
  }

  void open_how() {
    struct open_how how{};
    if (caller_.read(caller_.arguments[2], {reinterpret_cast<char*>(&how), sizeof how})) {
      Place place = at(0);
      if (place.path && (how.resolve & RESOLVE_IN_ROOT) != 0) place.path->insert(0, "./");
      open(place, static_cast<unsigned>(how.flags));
    }
  }

  void open(const Place& place, unsigned flags) {
    if (!place.path || place.path->empty() || (flags & O_PATH) != 0) return;
    const bool creates = (flags & O_CREAT) != 0;
    const bool exclusive = creates && (flags & O_EXCL) != 0;
    const bool follow = (flags & O_NOFOLLOW) == 0 && !exclusive;
    Fd handle = caller_.resolve(place.folder, *place.path, follow);
    if (!handle) {
      if (creates && errno == ENOENT) create(follow ? through_links(place) : place);
      return;
    }
    const mode_t type = type_of(handle);
    const unsigned access = flags & O_ACCMODE;
    if (exclusive || type == S_IFLNK || type == S_IFSOCK) return;
    if (type == S_IFDIR) {
      if ((flags & O_TMPFILE) == O_TMPFILE) {
        add(use_of_file(Create, std::move(handle)));
      } else if (access == O_RDONLY && !creates) {
        add(use_of_file(List, std::move(handle)));
      }
    } else if ((flags & O_DIRECTORY) == 0) {
      const bool writes = access != O_RDONLY || ((flags & O_TRUNC) != 0 && type == S_IFREG);
      add(use_of_file(writes ? Write : Read, std::move(handle)));
    }
  }

  // Where a file is made when it is opened through a dangling link.
  [[nodiscard]] Place through_links(Place place) const {
    for (int links = 0; links < kMostLinks; ++links) {
      const auto entry = find_entry(caller_, place);
      const auto target = entry ? read_link(entry->name, entry->folder.get()) : std::nullopt;
      if (!target || !place.path) break;
      place.path = join_path(parent_path(*place.path), *target);
    }
    return place;
  }

  void execute(const Place& place) {
    if (!place.path) return;
    Fd handle = caller_.resolve(place.folder, *place.path, true);
    for (int depth = 0; depth < kMostInterpreters && type_of(handle) == S_IFREG; ++depth) {
      if (faccessat(AT_FDCWD, fd_link(handle.get()).c_str(), X_OK, AT_EACCESS) != 0) return;
      const auto next = interpreter_of(handle.get());
      add(use_of_file(Execute, std::move(handle)));
      handle = next ? caller_.resolve(AT_FDCWD, next->path, true) : Fd();
    }
  }

  void create(const Place& place) {
    if (place.path) add(use_of_new_name(caller_, place.folder, *place.path));
  }

  void remove(const Place& place) {
    auto entry = find_entry(caller_, place);
    if (entry && entry->exists) add(use_of_entry(Remove, std::move(*entry)));
  }

  // Landlock wants the old name's folder writable too, or a link would gain rights.
  void link(const Place& from, const Place& to, bool follow) {
    auto made = find_entry(caller_, to);
    if (!from.path || !made || made->exists) return;
    const Fd source = caller_.resolve(from.folder, *from.path, follow);
    if (!source) return;
    if (auto entry = find_entry(caller_, {AT_FDCWD, name_of(source)})) {
      add(use_of_entry(Link, std::move(*entry)));
    }
    add(use_of_entry(Create, std::move(*made)));
  }

  void rename(const Place& from, const Place& to, unsigned flags) {
    auto source = find_entry(caller_, from);
    auto target = find_entry(caller_, to);
    if (!source || !source->exists || !target) return;
    if ((flags & (target->exists ? RENAME_NOREPLACE : RENAME_EXCHANGE)) != 0) return;
    const Operation arrival = target->exists ? Rename : Create;
    add(use_of_entry(Rename, std::move(*source)));
    add(use_of_entry(arrival, std::move(*target)));
  }

  const Caller& caller_;
  std::vector<PathUse> uses_;
};

}  // namespace

std::string_view operation_name(Operation operation) {
  static constexpr std::array<std::string_view, 9> kNames{
      "read", "list", "execute", "write", "create", "remove", "rename", "link", "metadata"};
  return kNames.at(static_cast<size_t>(operation));
}

std::optional<PathUse> use_of_file(Operation operation, Fd handle) {
  const auto path = name_of(handle);
  if (!path) return std::nullopt;
  const int reading = operation == Execute ? X_OK : R_OK;
  return PathUse{operation, *path, *path, std::move(handle), operation >= Write ? W_OK : reading};
}

std::optional<PathUse> use_of_new_name(const Caller& caller, int folder, const std::string& path) {
  auto entry = find_entry(caller, {folder, path});
  if (!entry || entry->exists) return std::nullopt;
  return use_of_entry(Create, std::move(*entry));
}

rules::Decision decide_path(const rules::Rules& rules, const std::string& path,
                            Operation operation) {
  rules::PathAccess access{path, operation};
  if (rules::Decision decision = rules.decide(access); decision.allowed()) return decision;
  access.is_public = is_public(path);
  return rules.decide(access);
}

std::vector<PathUse> decode_path_call(const Caller& caller) {
  return Decoder(caller).decode();
}

std::optional<PathUse> decode_lookup(const Caller& caller) {
  const auto is_it = [&](std::string_view name) {
    return confine::syscall_number(name) == caller.number;
  };
  static const auto plain = words("stat lstat access");
  static const auto all = words(confine::kLookupCalls);
  if (std::ranges::none_of(all, is_it)) return std::nullopt;
  const bool has_folder = std::ranges::none_of(plain, is_it);
  const auto path = caller.read_path(caller.arguments.at(has_folder ? 1 : 0));
  if (!path) return std::nullopt;
  return use_of_file(
      Read,
      caller.resolve(has_folder ? static_cast<int>(caller.arguments[0]) : AT_FDCWD, *path, true));
}

}  // namespace sandlock::explain
