#include "base/path.hpp"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace sandlock {
namespace {

// Opens a folder for emptying, whatever mode it was left with.
Fd open_for_removal(int parent, const std::string& name) {
  const Fd handle = open_at(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!handle) return {};
  chmod_through_proc(handle.get(), S_IRWXU);
  return open_at(handle.get(), ".", O_RDONLY | O_DIRECTORY);
}

bool remove_leaf(int folder, const char* name) {
  return unlinkat(folder, name, AT_REMOVEDIR) == 0 || errno == ENOENT ||
         (errno == ENOTDIR && unlinkat(folder, name, 0) == 0);
}

// Absolute, with no name that is empty, "." or "..".
bool is_plainly_spelt(std::string_view path) {
  const auto holds = [&](std::string_view part) { return path.find(part) != path.npos; };
  return path.starts_with('/') && !path.ends_with('/') && !path.ends_with('.') && !holds("//") &&
         !holds("./") && path.find('\0') == path.npos;
}

}  // namespace

std::optional<std::string> real_path(const std::string& path) {
  // realpath makes a call for each name, and most paths are real already.
  if (is_plainly_spelt(path)) {
    if (open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS)) return path;
    if (errno == ENOENT) return std::nullopt;
  }
  std::array<char, PATH_MAX> buffer;
  if (realpath(path.c_str(), buffer.data()) == nullptr) return std::nullopt;
  return buffer.data();
}

std::optional<std::string> read_link(const std::string& path, int folder) {
  std::array<char, PATH_MAX> buffer;
  const ssize_t size = readlinkat(folder, path.c_str(), buffer.data(), buffer.size());
  if (size < 0) return std::nullopt;
  return std::string(buffer.data(), size);
}

std::string join_path(std::string_view folder, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  return cat(folder, folder.ends_with('/') ? "" : "/", path);
}

std::string absolute_path(std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  const auto here = real_path(".");
  if (!here && errno == ENOENT) throw PolicyError(kDeletedFolder);
  if (!here) fail("find the current folder");
  return path == "." ? *here : join_path(*here, path);
}

std::string parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string last_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

Fd open_inside(int root, const std::string& path, int flags) {
  if (root < 0) return open_path(path, flags);
  return open_resolved(root, absolute_path(path), flags, RESOLVE_IN_ROOT);
}

std::string escape_glob(std::string_view path) {
  std::string pattern;
  for (const char letter : path) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

std::string rebase(std::string_view path, std::string_view from, std::string_view to) {
  if (path == from) return std::string(to);
  return join_path(to, path.substr(from == "/" ? 1 : from.size() + 1));
}

bool for_each_entry(int folder, const std::function<void(const char*, unsigned char)>& visit) {
  alignas(dirent64) std::array<char, 8192> buffer;
  for (;;) {
    const ssize_t size = getdents64(folder, buffer.data(), buffer.size());
    if (size <= 0) return size == 0;
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") visit(entry->d_name, entry->d_type);
      at += entry->d_reclen;
    }
  }
}

bool make_folders(const std::string& path, mode_t mode) {
  const auto make = [&] {
    if (mkdir(path.c_str(), mode) != 0) return errno == EEXIST;
    // In a library's host, the umask may have taken the owner's own rights.
    struct stat info{};
    return stat(path.c_str(), &info) == 0 && ((info.st_mode & S_IRWXU) == S_IRWXU ||
                                              chmod(path.c_str(), info.st_mode | S_IRWXU) == 0);
  };
  if (make()) return true;
  const std::string parent = parent_path(path);
  return errno == ENOENT && parent != path && make_folders(parent, mode) && make();
}

bool remove_tree(const std::string& path, int folder) {
  if (remove_leaf(folder, path.c_str())) return true;
  const Fd top = open_for_removal(folder, path);
  if (!top) return false;
  // Full sub-folders are moved up to the top, so that depth costs no descriptors or stack.
  std::vector<std::string> pending;
  for_each_entry(top.get(), [&](const char* name, unsigned char) {
    if (!remove_leaf(top.get(), name)) pending.emplace_back(name);
  });
  for (size_t serial = 0; !pending.empty();) {
    const std::string current = std::move(pending.back());
    pending.pop_back();
    const Fd inner = open_for_removal(top.get(), current);
    if (!inner) continue;
    for_each_entry(inner.get(), [&](const char* name, unsigned char) {
      if (remove_leaf(inner.get(), name) || !open_for_removal(inner.get(), name)) return;
      std::string lifted;
      do {
        lifted = cat(".removing-", serial++);
      } while (faccessat(top.get(), lifted.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0);
      if (renameat(inner.get(), name, top.get(), lifted.c_str()) == 0) pending.push_back(lifted);
    });
    remove_leaf(top.get(), current.c_str());
  }
  return remove_leaf(folder, path.c_str());
}

std::string own_program() {
  auto path = real_path("/proc/self/exe");
  if (!path) fail("find this program's own file");
  return std::move(*path);
}

std::string find_helper(const std::string& name, const std::string& program) {
  for (const char* folder : {"", "../libexec/sandlock/"}) {
    if (auto path = real_path(join_path(parent_path(program), folder + name)))
      return std::move(*path);
  }
  throw SandboxError(
      cat(name, " is not installed beside ", quote(program),
          " or in ../libexec/sandlock; install the whole package, or run `./dev build`"));
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> account_home() {
  // getpwuid would load NSS modules, which a static program cannot do safely.
  const std::string accounts = read_file("/etc/passwd").value_or("");
  const uid_t uid = geteuid();
  const std::string digits = cat(uid, ':');
  for (const std::string_view line : split(accounts, '\n')) {
    if (line.find(digits) == std::string_view::npos) continue;
    const auto fields = split(line, ':');
    if (fields.size() >= 6 && to_number<uid_t>(fields[2]) == uid) return std::string(fields[5]);
  }
  return environment("HOME");
}

std::optional<std::string> home_folder() {
  auto home = environment("HOME");
  if (!home || !home->starts_with('/')) home = account_home();
  if (!home || !home->starts_with('/')) return std::nullopt;
  while (home->size() > 1 && home->ends_with('/')) home->pop_back();
  return home;
}

}  // namespace sandlock
