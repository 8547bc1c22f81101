#include "confine/view/trees.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/view/mount_calls.hpp"

namespace sandlock::confine {
namespace {

using Kind = Mount::Kind;

void add_mount_flags(const Fd& tree, unsigned flags, unsigned depth) {
  mount_attr change{.attr_set = flags};
  check(sys::mount_setattr(tree.get(), "", AT_EMPTY_PATH | depth, &change, sizeof change),
        "make a mount read-only");
}

// A grant on the mount would follow a link, and the supervisor has judged only what was no link.
Fd copy_source(const Mount& step) {
  const Fd source = locate(step.source);
  if (read_link("", source.get())) fail(cat("mount ", quote(step.source)), ELOOP);
  return copy_tree(source);
}

Fd copy_layered(const Mount& step) {
  const bool layered = mount_overlay({step.source, step.layer + "/upper", step.layer + "/work"});
  Fd tree = copy_source(step);
  if (!layered) make_read_only(tree);
  return tree;
}

bool is_as_wanted(const Fd& parent, const char* name, const Mount& step) {
  struct stat info{};
  if (fstatat(parent.get(), name, &info, AT_SYMLINK_NOFOLLOW) != 0) return false;
  if (step.kind == Kind::Link) return read_link(name, parent.get()) == step.source;
  return step.kind == Kind::Folder ? S_ISDIR(info.st_mode) : S_ISREG(info.st_mode);
}

bool create_entry(const Fd& parent, const char* name, const Mount& step) {
  if (step.kind == Kind::Folder) return mkdirat(parent.get(), name, 0755) == 0;
  if (step.kind == Kind::File) return mknodat(parent.get(), name, S_IFREG | 0644, 0) == 0;
  return symlinkat(step.source.c_str(), parent.get(), name) == 0;
}

}  // namespace

Fd locate(const std::string& path, int root) {
  Fd place = open_resolved(root, root == AT_FDCWD ? path : "." + path, O_PATH | O_NOFOLLOW,
                           RESOLVE_NO_SYMLINKS);
  if (!place) fail(cat("find ", quote(path), " for a mount"));
  return place;
}

Fd copy_tree(const Fd& place) {
  constexpr unsigned kFlags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
  return Fd(check(sys::open_tree(place.get(), "", kFlags), "copy a mount"));
}

void attach(const Fd& tree, const Fd& place, const std::string& path) {
  constexpr unsigned kFlags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
  if (sys::move_mount(tree.get(), "", place.get(), "", kFlags) != 0) {
    fail(cat("mount on ", quote(path)));
  }
}

void make_read_only(const Fd& tree, unsigned depth) {
  add_mount_flags(tree, MOUNT_ATTR_RDONLY, depth);
}

Fd make_file_system(const char* type, std::string_view options, unsigned flags) {
  const Fd context(check(sys::fsopen(type, FSOPEN_CLOEXEC), cat("mount ", type)));
  for (const std::string_view option : words(options)) {
    const auto pair = split(option, '=');
    check(sys::fsconfig(context.get(), FSCONFIG_SET_STRING, std::string(pair.front()).c_str(),
                        std::string(pair.back()).c_str(), 0),
          cat("configure ", type));
  }
  Fd tree;
  if (sys::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0) {
    tree.reset(sys::fsmount(context.get(), FSMOUNT_CLOEXEC, flags | MOUNT_ATTR_NOSUID));
  }
  if (!tree && errno == EPERM && std::string_view(type) == "proc") {
    throw PolicyError(
        "--isolate cannot mount /proc for its pid namespace, since this container masks parts of "
        "its own; start the container with --security-opt systempaths=unconfined");
  }
  if (!tree) fail(cat("mount ", type));
  return tree;
}

bool mount_overlay(const Overlay& overlay) {
  const Fd lower = locate(overlay.folder);
  const Fd upper = locate(overlay.upper);
  const Fd work = locate(overlay.work);
  struct statvfs below{};
  check(fstatvfs(lower.get(), &below), "examine a folder for an overlay");
  // Descriptors spare us the quoting of commas and colons, and as bare numbers a long chain of
  // them fits in the one page that options get.
  std::vector<Fd> between;
  std::string lowers;
  if (!overlay.between.empty()) check(chdir("/proc/self/fd"), "enter /proc");
  for (const std::string& path : overlay.between) {
    lowers += cat(between.emplace_back(locate(path)).get(), ':');
  }
  // Without `volatile`, the end of each sandbox would flush the layer's whole file system.
  const std::string options =
      cat("userxattr,volatile,index=off,lowerdir=", lowers, fd_link(lower.get()),
          ",upperdir=", fd_link(upper.get()), ",workdir=", fd_link(work.get()));
  const unsigned long flags =
      MS_NOSUID | MS_NODEV | ((below.f_flag & ST_NOEXEC) != 0 ? MS_NOEXEC : 0);
  return sys::mount("sandlock", fd_link(lower.get()).c_str(), "overlay", flags, options.c_str()) ==
         0;
}

Fd prepare_mount(const Mount& step) {
  switch (step.kind) {
    case Kind::Bind: {
      Fd tree = copy_source(step);
      if (step.read_only) make_read_only(tree);
      if (step.closes_devices) add_mount_flags(tree, MOUNT_ATTR_NODEV, AT_RECURSIVE);
      return tree;
    }
    case Kind::Layered:
      return copy_layered(step);
    case Kind::Memory:
      return make_file_system("tmpfs", step.source, MOUNT_ATTR_NODEV);
    case Kind::Proc:
      return make_file_system("proc", "", MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    case Kind::Terminals:
      return make_file_system("devpts", "mode=600 ptmxmode=666", MOUNT_ATTR_NOEXEC);
    default:
      return {};
  }
}

void make_entry(const Mount& step) {
  const Fd parent = locate(parent_path(step.path));
  const char* name = step.path.c_str() + step.path.rfind('/') + 1;
  if (create_entry(parent, name, step)) return;
  const int error = errno;
  if (is_as_wanted(parent, name, step)) return;
  // An earlier run left something else there in a private home. It may be someone's work.
  const std::string aside = cat(name, ".displaced-", std::time(nullptr), '-', getpid());
  if (error == EEXIST && renameat(parent.get(), name, parent.get(), aside.c_str()) == 0 &&
      create_entry(parent, name, step)) {
    return;
  }
  fail(cat("create ", quote(step.path), " in the view"), error);
}

}  // namespace sandlock::confine
