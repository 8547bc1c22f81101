// Reaching into a tree that a workload wrote: no link is followed, and no mode stands in the way.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace sandlock::workspace {

// Seconds and nanoseconds, since a workload may set a time that nanoseconds alone cannot hold.
using Time = std::pair<std::int64_t, std::int64_t>;

Time now();

// What lstat says of one entry.
struct Node {
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  std::uint64_t inode = 0;
  std::uint64_t links = 0;
  std::int64_t size = 0;
  Time atime;
  Time mtime;
  Time ctime;

  [[nodiscard]] bool is_folder() const { return S_ISDIR(mode); }
};

struct Entry {
  Fd handle;  // O_PATH
  Node node;

  // The bytes of a file or the target of a link. Throws.
  [[nodiscard]] std::string content() const;
  [[nodiscard]] dev_t device() const;
  // How a layer says that a path is deleted.
  [[nodiscard]] bool is_whiteout() const { return S_ISCHR(node.mode) && device() == 0; }
};

Entry make_entry(Fd handle);
// An O_PATH handle on a folder whose path has no link. Empty, with errno set, on failure.
Fd open_root(const std::string& path);

// Gives the owner the rights that it lacks on an entry, for as long as this object lives.
class TemporaryMode {
 public:
  // `handle` must outlive it. `rights` are of S_IRWXU.
  TemporaryMode(int handle, mode_t rights);
  TemporaryMode(TemporaryMode&& other) noexcept
      : handle_(std::exchange(other.handle_, -1)), mode_(other.mode_) {}
  ~TemporaryMode();

 private:
  int handle_ = -1;
  mode_t mode_ = 0;
};

// Paths are relative to the root, which is ".". The folders on the way to the last path stay
// open, so visiting a tree in order costs one look-up for each entry.
class Tree {
 public:
  // Each level holds a descriptor.
  static constexpr size_t kDeepest = 256;

  // `rights` are lent on each folder while it is open.
  Tree(const std::string& root, mode_t rights);
  Tree(const Tree&) = delete;
  ~Tree() { leave(0); }

  // Valid until the next call. Nothing if a part of the path is missing or is no folder.
  std::optional<int> folder(std::string_view path);
  std::optional<Entry> find(std::string_view path);
  // Sorted.
  std::vector<std::string> names(std::string_view path);

 private:
  struct Level {
    std::string name;
    Fd handle;
    TemporaryMode opened_up;
  };

  void leave(size_t depth);

  Fd root_;
  mode_t rights_;
  std::vector<Level> levels_;
};

std::string child_path(std::string_view folder, std::string_view name);
std::string base_name(std::string_view path);
// What a tree takes on its disk. What cannot be entered, or lies very deep, is not counted.
std::uint64_t disk_usage(const std::string& path, int parent = AT_FDCWD, size_t depth = 0);
// The first few, quoted, for a message.
std::string name_some(const std::vector<std::string>& paths);

// Whether two entries that are no folders have the same type, mode and content.
bool same_content(const Entry& ours, const Entry& theirs);

// The extended attributes that a workload can set: user.* and ACLs, without overlayfs's own.
std::map<std::string, std::string> read_attributes(const Entry& entry);
std::vector<std::string> list_attributes(const Entry& entry);
bool has_overlay_mark(const Entry& entry, const char* mark);
// Those that say what an entry of a layer means. Throws.
void copy_overlay_marks(const Entry& from, const Entry& to);
void remove_overlay_marks(const Entry& entry);

// Each throws, naming `path`. The first gives `to` the owner and mode in `node`, and the
// attributes of `from`.
void copy_access(const Entry& from, const Node& node, const Entry& to, std::string_view path);
void set_times(const Entry& entry, Time atime, Time mtime, std::string_view path);

}  // namespace sandlock::workspace
