#include "broker/files/folder_move.hpp"

#include <linux/openat2.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "workspace/tree.hpp"

namespace sandlock::broker {
namespace {

using workspace::Entry;
using workspace::TemporaryMode;

std::mutex moving;  // a supervisor has one broker

Entry open_entry(int folder, const std::string& name) {
  Fd handle = open_resolved(folder, name, O_PATH | O_NOFOLLOW,
                            RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
  check(handle.get(), "open what is to be moved");
  return workspace::make_entry(std::move(handle));
}

std::vector<std::string> names_in(int folder) {
  std::vector<std::string> names;
  const Fd listing = open_at(folder, ".", O_RDONLY | O_DIRECTORY);
  if (!for_each_entry(listing.get(), [&](const char* name, auto) { names.emplace_back(name); })) {
    fail("list what is to be moved");
  }
  return names;
}

// A new folder beside another, which takes that one's entries and then its name.
class Successor {
 public:
  // Landlock judges this, so the workload may write all that is touched afterwards.
  Successor(int parent, std::string name, size_t depth)
      : parent_(parent), name_(std::move(name)), depth_(depth) {
    if (depth > workspace::Tree::kDeepest) fail("move a folder", ELOOP);
    check(mkdirat(parent, own_name_.c_str(), S_IRWXU), "make a folder");
  }
  Successor(const Successor&) = delete;
  Successor& operator=(const Successor&) = delete;
  ~Successor() { unlinkat(parent_, own_name_.c_str(), AT_REMOVEDIR); }

  // A rename onto a folder that is not empty fails either way, and its error tells which.
  [[nodiscard]] bool is_needed() const {
    const Entry own = open_entry(parent_, own_name_);
    check(mkdirat(own.handle.get(), "filler", S_IRWXU), "make a folder");
    const bool is_stuck =
        renameat(parent_, name_.c_str(), parent_, own_name_.c_str()) != 0 && errno == EXDEV;
    check(unlinkat(own.handle.get(), "filler", AT_REMOVEDIR), "remove a folder");
    return is_stuck;
  }

  void take_over() const {
    const Entry old = open_entry(parent_, name_);
    const Entry own = open_entry(parent_, own_name_);
    if (!old.node.is_folder() || !own.node.is_folder()) fail("move a folder", ENOTDIR);
    const TemporaryMode opened_up(old.handle.get(), S_IRWXU);
    try {
      move_all(old, own);
      workspace::copy_access(old, old.node, own, name_);
      workspace::set_times(own, old.node.atime, old.node.mtime, name_);
      check(renameat(parent_, own_name_.c_str(), parent_, name_.c_str()), "replace a folder");
    } catch (const Error&) {
      const TemporaryMode own_opened_up(own.handle.get(), S_IRWXU);
      move_all(own, old);
      throw;
    }
  }

 private:
  void move_all(const Entry& from, const Entry& to) const {
    for (const std::string& name : names_in(from.handle.get())) {
      const auto move = [&] {
        const Entry entry = open_entry(from.handle.get(), name);
        // A folder's ".." is rewritten.
        const TemporaryMode opened_up(entry.node.is_folder() ? entry.handle.get() : -1, S_IWUSR);
        const int result = renameat2(from.handle.get(), name.c_str(), to.handle.get(), name.c_str(),
                                     RENAME_NOREPLACE);
        return result == 0 ? 0 : errno;
      };
      int error = move();
      if (error == EXDEV) {
        Successor(from.handle.get(), name, depth_ + 1).take_over();
        error = move();
      }
      if (error != 0) fail("move an entry", error);
    }
  }

  int parent_;
  std::string name_;
  size_t depth_;
  std::string own_name_ = ".sandlock-moving-" + random_letters(8);
};

}  // namespace

int make_movable(int parent, const std::string& name) try {
  if (name.empty() || name == "." || name == "..") return 0;
  const std::lock_guard lock(moving);
  const Successor successor(parent, name, 0);
  if (successor.is_needed()) successor.take_over();
  return 0;
} catch (const std::exception&) {
  errno = EXDEV;  // as overlayfs says, so that a program copies the folder if it can
  return -1;
}

bool is_filled_folder(int parent, const std::string& name) {
  bool is_filled = false;
  const Fd listing = open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (listing) for_each_entry(listing.get(), [&](const char*, auto) { is_filled = true; });
  return is_filled;
}

void await_folder_moves() {
  const std::lock_guard lock(moving);
}

}  // namespace sandlock::broker
