#include "workspace/copy.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::workspace {
namespace {

// Keeps holes, or a sparse file would fill the disk.
bool copy_bytes(int from, int to, off_t size) {
  if (ioctl(to, FICLONE, from) == 0) return true;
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

class LayerCopy {
 public:
  LayerCopy(const std::string& from, const std::string& to)
      : from_(from, S_IRUSR | S_IXUSR), to_(to, S_IRWXU), first_names_(to, S_IXUSR) {}

  void visit(const std::string& path) {
    const std::optional<Entry> source = from_.find(path);
    if (!source || link_again(*source, path)) return;
    if (path != "." && !make(*source, path)) fail(cat("copy ", quote(path)));
    if (source->node.is_folder()) {
      for (const std::string& name : from_.names(path)) visit(child_path(path, name));
    }
    const std::optional<Entry> copy = to_.find(path);
    if (!copy) fail(cat("copy ", quote(path)), ENOENT);
    copy_overlay_marks(*source, *copy);
    copy_access(*source, source->node, *copy, path);
    set_times(*copy, source->node.atime, source->node.mtime, path);
  }

 private:
  bool make(const Entry& source, const std::string& path) {
    const int parent = to_.folder(parent_path(path)).value_or(-1);
    if (source.node.is_folder()) return mkdirat(parent, base_name(path).c_str(), S_IRWXU) == 0;
    return copy_entry(source, parent, base_name(path));
  }

  bool link_again(const Entry& source, const std::string& path) {
    if (source.node.is_folder() || source.node.links == 1) return false;
    const auto [first, is_first] = linked_.emplace(source.node.inode, path);
    return !is_first &&
           linkat(first_names_.folder(parent_path(first->second)).value_or(-1),
                  base_name(first->second).c_str(), to_.folder(parent_path(path)).value_or(-1),
                  base_name(path).c_str(), 0) == 0;
  }

  Tree from_;
  Tree to_;
  Tree first_names_;  // the copy again, since a link needs two folders at once
  std::map<std::uint64_t, std::string> linked_;
};

}  // namespace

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

void copy_layer(const std::string& from, const std::string& to) {
  LayerCopy(from, to).visit(".");
}

}  // namespace sandlock::workspace
