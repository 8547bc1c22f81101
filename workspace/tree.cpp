#include "workspace/tree.hpp"

#include <linux/limits.h>
#include <linux/openat2.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <ranges>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::workspace {
namespace {

constexpr std::string_view kOverlayPrefix = "user.overlay.";
constexpr unsigned kOwnerShift = 6;

Time to_time(const timespec& time) {
  return {time.tv_sec, time.tv_nsec};
}

Fd open_for_reading(const Entry& entry) {
  return open_path(fd_link(entry.handle.get()), O_RDONLY);
}

std::vector<std::string> attribute_names(const Entry& entry) {
  std::array<char, XATTR_LIST_MAX> list;
  const ssize_t size = listxattr(fd_link(entry.handle.get()).c_str(), list.data(), list.size());
  if (size <= 0) return {};
  const auto names = split(std::string_view(list.data(), size - 1), '\0');
  return {names.begin(), names.end()};
}

}  // namespace

Time now() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return to_time(time);
}

Entry make_entry(Fd handle) {
  struct stat info{};
  check(fstat(handle.get(), &info), "examine a file");
  return {std::move(handle),
          {info.st_mode, info.st_uid, info.st_gid, info.st_ino, info.st_nlink, info.st_size,
           to_time(info.st_atim), to_time(info.st_mtim), to_time(info.st_ctim)}};
}

std::string Entry::content() const {
  const auto text =
      S_ISLNK(node.mode) ? read_link("", handle.get()) : read_file(fd_link(handle.get()));
  if (!text) fail("read a changed file");
  return *text;
}

dev_t Entry::device() const {
  struct stat info{};
  check(fstat(handle.get(), &info), "examine a file");
  return info.st_rdev;
}

Fd open_root(const std::string& path) {
  return open_resolved(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

TemporaryMode::TemporaryMode(int handle, mode_t rights) {
  struct stat info{};
  if (fstat(handle, &info) != 0 || (info.st_mode & rights) == rights) return;
  const std::string link = fd_link(handle);
  if (access(link.c_str(), static_cast<int>(rights >> kOwnerShift)) == 0) return;
  if (chmod(link.c_str(), info.st_mode | rights) != 0) return;
  handle_ = handle;
  mode_ = info.st_mode;
}

TemporaryMode::~TemporaryMode() {
  if (handle_ >= 0) chmod(fd_link(handle_).c_str(), mode_);
}

Tree::Tree(const std::string& root, mode_t rights) : root_(open_root(root)), rights_(rights) {
  if (!root_ && errno == ELOOP) {
    throw SandboxError(cat("a link now lies on the way to ", quote(root), "; put the folder back"));
  }
  if (!root_) fail(cat("open ", quote(root)));
}

void Tree::leave(size_t depth) {
  while (levels_.size() > depth) levels_.pop_back();
}

std::optional<int> Tree::folder(std::string_view path) {
  if (levels_.empty())
    levels_.push_back({".", duplicate(root_.get()), TemporaryMode(root_.get(), rights_)});
  size_t depth = 1;
  for (const std::string_view name : split(path, '/')) {
    if (name == ".") continue;
    if (depth == levels_.size() || levels_[depth].name != name) {
      if (depth > kDeepest) throw SandboxError(cat("folders nest more than ", kDeepest, " deep"));
      leave(depth);
      Fd inner = open_at(levels_.back().handle.get(), std::string(name),
                         O_PATH | O_DIRECTORY | O_NOFOLLOW);
      if (!inner && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
      if (!inner) fail(cat("open ", quote(path)));
      TemporaryMode opened_up(inner.get(), rights_);
      levels_.push_back({std::string(name), std::move(inner), std::move(opened_up)});
    }
    ++depth;
  }
  leave(depth);
  return levels_.back().handle.get();
}

std::optional<Entry> Tree::find(std::string_view path) {
  if (path == ".") {
    leave(0);
    return make_entry(duplicate(root_.get()));
  }
  const auto parent = folder(parent_path(path));
  if (!parent) return std::nullopt;
  Fd handle = open_at(*parent, base_name(path), O_PATH | O_NOFOLLOW);
  if (!handle && errno == ENOENT) return std::nullopt;
  if (!handle) fail(cat("open ", quote(path)));
  return make_entry(std::move(handle));
}

std::vector<std::string> Tree::names(std::string_view path) {
  std::vector<std::string> found;
  const auto handle = folder(path);
  if (!handle) return found;
  const Fd listing = open_at(*handle, ".", O_RDONLY | O_DIRECTORY);
  const auto add = [&](const char* name, unsigned char) { found.emplace_back(name); };
  if (!listing || !for_each_entry(listing.get(), add)) fail(cat("list ", quote(path)));
  std::ranges::sort(found);
  return found;
}

std::string child_path(std::string_view folder, std::string_view name) {
  return folder == "." ? std::string(name) : cat(folder, '/', name);
}

std::string base_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::uint64_t disk_usage(const std::string& path, int parent, size_t depth) {
  constexpr size_t kDeepest = 64;
  struct stat info{};
  if (fstatat(parent, path.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) return 0;
  std::uint64_t bytes = info.st_blocks * S_BLKSIZE;
  if (!S_ISDIR(info.st_mode) || depth == kDeepest) return bytes;
  const Fd folder = open_at(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  for_each_entry(folder.get(), [&](const char* child, unsigned char) {
    bytes += disk_usage(child, folder.get(), depth + 1);
  });
  return bytes;
}

std::string name_some(const std::vector<std::string>& paths) {
  constexpr size_t kNamed = 5;
  std::vector<std::string> named;
  for (const std::string& path : paths | std::views::take(kNamed)) named.push_back(quote(path));
  if (paths.size() > kNamed) named.push_back(cat("and ", paths.size() - kNamed, " more"));
  return join(named, ", ");
}

bool same_content(const Entry& ours, const Entry& theirs) {
  if (ours.node.mode != theirs.node.mode || ours.node.size != theirs.node.size) return false;
  if (S_ISLNK(ours.node.mode)) return ours.content() == theirs.content();
  if (!S_ISREG(ours.node.mode) || ours.node.size == 0) return true;
  const TemporaryMode our_loan(ours.handle.get(), S_IRUSR);
  const TemporaryMode their_loan(theirs.handle.get(), S_IRUSR);
  const Fd left = open_for_reading(ours);
  const Fd right = open_for_reading(theirs);
  std::array<std::array<char, 32768>, 2> blocks;
  for (;;) {
    const ssize_t size = read(left.get(), blocks[0].data(), blocks[0].size());
    if (size <= 0) return size == 0;
    if (read(right.get(), blocks[1].data(), size) != size ||
        !std::equal(blocks[0].begin(), blocks[0].begin() + size, blocks[1].begin())) {
      return false;
    }
  }
}

std::map<std::string, std::string> read_attributes(const Entry& entry) {
  std::map<std::string, std::string> attributes;
  for (const std::string& name : attribute_names(entry)) {
    if (name.starts_with(kOverlayPrefix)) continue;
    if (!name.starts_with("user.") && !name.starts_with("system.posix_acl_")) continue;
    const TemporaryMode opened_up(entry.handle.get(), S_IRUSR);
    std::array<char, XATTR_SIZE_MAX> value;
    const ssize_t size =
        getxattr(fd_link(entry.handle.get()).c_str(), name.c_str(), value.data(), value.size());
    if (size >= 0) attributes[name].assign(value.data(), size);
  }
  return attributes;
}

std::vector<std::string> list_attributes(const Entry& entry) {
  std::vector<std::string> list;
  for (const auto& [name, value] : read_attributes(entry)) list.push_back(cat(name, '=', value));
  return list;
}

bool has_overlay_mark(const Entry& entry, const char* mark) {
  const std::vector<std::string> names = attribute_names(entry);
  return std::ranges::find(names, cat(kOverlayPrefix, mark)) != names.end();
}

void copy_overlay_marks(const Entry& from, const Entry& to) {
  for (const auto& [mark, value] : {std::pair<const char*, std::string_view>{"opaque", "y"},
                                    std::pair<const char*, std::string_view>{"origin", ""}}) {
    if (!has_overlay_mark(from, mark)) continue;
    const TemporaryMode opened_up(to.handle.get(), S_IWUSR);
    check(setxattr(fd_link(to.handle.get()).c_str(), cat(kOverlayPrefix, mark).c_str(),
                   value.begin(), value.size(), 0),
          "mark an entry of a layer");
  }
}

void remove_overlay_marks(const Entry& entry) {
  for (const std::string& name : attribute_names(entry)) {
    if (!name.starts_with(kOverlayPrefix)) continue;
    const TemporaryMode opened_up(entry.handle.get(), S_IWUSR);
    removexattr(fd_link(entry.handle.get()).c_str(), name.c_str());
  }
}

void copy_access(const Entry& from, const Node& node, const Entry& to, std::string_view path) {
  const std::string link = fd_link(to.handle.get());
  // First, since it clears the set-id bits. An ordinary user cannot give a file away.
  if ((node.uid != to.node.uid || node.gid != to.node.gid) &&
      fchownat(to.handle.get(), "", node.uid, node.gid, AT_EMPTY_PATH) != 0 &&
      fchownat(to.handle.get(), "", -1, node.gid, AT_EMPTY_PATH) != 0 && errno != EPERM &&
      errno != EINVAL) {
    fail(cat("set the owner of ", quote(path)));
  }
  if (S_ISLNK(node.mode)) return;
  const auto wanted = read_attributes(from);
  for (const auto& [name, value] : read_attributes(to)) {
    const TemporaryMode opened_up(to.handle.get(), S_IWUSR);
    if (!wanted.contains(name)) removexattr(link.c_str(), name.c_str());
  }
  for (const auto& [name, value] : wanted) {
    const TemporaryMode opened_up(to.handle.get(), S_IWUSR);
    if (setxattr(link.c_str(), name.c_str(), value.data(), value.size(), 0) != 0 &&
        errno != ENOTSUP) {
      fail(cat("set the attributes of ", quote(path)));
    }
  }
  if (chmod(link.c_str(), node.mode) != 0) fail(cat("set the mode of ", quote(path)));
}

void set_times(const Entry& entry, Time atime, Time mtime, std::string_view path) {
  const std::array<timespec, 2> times{{{atime.first, atime.second}, {mtime.first, mtime.second}}};
  // Only its owner may date a folder, though others may write in it.
  if (utimensat(AT_FDCWD, fd_link(entry.handle.get()).c_str(), times.data(), 0) != 0 &&
      errno != EPERM) {
    fail(cat("set the times of ", quote(path)));
  }
}

}  // namespace sandlock::workspace
