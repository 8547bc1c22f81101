#include "confine/view/view.hpp"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/view/mount_calls.hpp"

namespace sandlock::confine {
namespace {

using Kind = Mount::Kind;

constexpr unsigned long kInert = MS_NOSUID | MS_NODEV;

// A link in a path means that it was swapped since the supervisor looked.
Fd locate(const std::string& path, int root = AT_FDCWD) {
  Fd place = open_resolved(root, root == AT_FDCWD ? path : "." + path, O_PATH | O_NOFOLLOW,
                           RESOLVE_NO_SYMLINKS);
  if (!place) fail(cat("find ", quote(path), " for a mount"));
  return place;
}

// A detached copy, with the mounts below it.
Fd copy_tree(const Fd& place) {
  constexpr unsigned kFlags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
  return Fd(check(sys::open_tree(place.get(), "", kFlags), "copy a mount"));
}

void attach(const Fd& tree, const Fd& place, const std::string& path) {
  constexpr unsigned kFlags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
  if (sys::move_mount(tree.get(), "", place.get(), "", kFlags) != 0)
    fail(cat("mount on ", quote(path)));
}

// Flags are only ever added, so what is read-only stays so in every copy.
void restrict_tree(const Fd& tree, std::uint64_t flags, unsigned depth = AT_RECURSIVE) {
  mount_attr change{.attr_set = flags};
  check(sys::mount_setattr(tree.get(), "", AT_EMPTY_PATH | depth, &change, sizeof change),
        "make a mount read-only");
}

// A detached new file system. `options` are KEY=VALUE words.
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

void write_identity(const View& view) {
  const auto put = [&](const char* file, std::string_view text) {
    const Fd map = open_path(file, O_WRONLY);
    if (!map || !write_all(map.get(), text)) refuse_namespaces(view, errno);
  };
  put("/proc/self/setgroups", "deny");
  put("/proc/self/uid_map", cat(view.identity->uid, ' ', view.identity->outer_uid, " 1"));
  put("/proc/self/gid_map", cat(view.identity->gid, ' ', view.identity->outer_gid, " 1"));
}

void mount_overlay(const Overlay& overlay) {
  const Fd lower = locate(overlay.folder);
  const Fd upper = locate(overlay.upper);
  const Fd work = locate(overlay.work);
  struct statvfs below{};
  check(fstatvfs(lower.get(), &below), "examine the workdir");
  // Descriptors spare us the quoting of commas and colons. Without `volatile`, the end of each
  // sandbox would flush the layer's whole file system.
  const std::string options =
      cat("userxattr,volatile,index=off,lowerdir=", fd_link(lower.get()),
          ",upperdir=", fd_link(upper.get()), ",workdir=", fd_link(work.get()));
  const unsigned long flags = kInert | ((below.f_flag & ST_NOEXEC) != 0 ? MS_NOEXEC : 0);
  if (sys::mount("sandlock", fd_link(lower.get()).c_str(), "overlay", flags, options.c_str()) !=
      0) {
    fail(
        cat("mount an overlay for --workdir (it needs the overlay module, and a layer on a local "
            "file system that is no overlay itself; see --fs-storage)"));
  }
}

// Mounts a tree where no path leads: between /proc and a copy of /proc.
void bury(const Fd& tree) {
  const Fd proc = locate("/proc");
  const Fd cover = copy_tree(proc);
  attach(tree, proc, "/proc");
  attach(cover, tree, "/proc");
}

// The kernel refuses to rename or remove a name that has a mount on it anywhere in the namespace.
// In a buried copy of the tree, the pins put no mount boundary, and no EXDEV, in the workload's
// way.
void pin(const std::vector<std::string>& paths) {
  const Fd buried = copy_tree(locate("/"));
  bury(buried);
  for (const std::string& path : paths) {
    const Fd place = locate(path, buried.get());
    attach(copy_tree(place), place, path);
  }
}

// An empty file and folder, whose mode lets nobody in and cannot be changed.
Fd make_blanks() {
  Fd blanks = make_file_system("tmpfs", "", MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
  check(mknodat(blanks.get(), "file", S_IFREG, 0), "create a mask");
  check(mkdirat(blanks.get(), "folder", 0), "create a mask");
  restrict_tree(blanks, MOUNT_ATTR_RDONLY);
  bury(blanks);  // older kernels copy only from a mount that is attached
  return blanks;
}

void mask(const std::string& path, const Fd& blanks) {
  const Fd place = locate(path);
  struct stat info{};
  check(fstat(place.get(), &info), "examine a denied path");
  attach(copy_tree(locate(S_ISDIR(info.st_mode) ? "/folder" : "/file", blanks.get())), place, path);
}

void make_entry(const Mount& step) {
  const Fd parent = locate(parent_path(step.path));
  const char* name = step.path.c_str() + step.path.rfind('/') + 1;
  int result = 0;
  if (step.kind == Kind::Folder) result = mkdirat(parent.get(), name, 0755);
  if (step.kind == Kind::File) result = mknodat(parent.get(), name, S_IFREG, 0);
  if (step.kind == Kind::Link) result = symlinkat(step.source.c_str(), parent.get(), name);
  if (result != 0) fail(cat("create ", quote(step.path), " in the view"));
}

Fd prepare(const Mount& step) {
  switch (step.kind) {
    case Kind::Bind: {
      Fd tree = copy_tree(locate(step.source));
      if (step.read_only) restrict_tree(tree, MOUNT_ATTR_RDONLY);
      return tree;
    }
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

void arrange(const View& view, const Fd& blanks) {
  // Every source is copied before a mount can cover it, and while it is still writable.
  std::vector<Fd> trees;
  trees.reserve(view.mounts.size());
  for (const Mount& step : view.mounts) trees.push_back(prepare(step));
  if (view.hostname) restrict_tree(locate("/"), MOUNT_ATTR_RDONLY);

  for (size_t at = 0; at < trees.size(); ++at) {
    const Mount& step = view.mounts[at];
    if (step.kind == Kind::Mask) {
      mask(step.path, blanks);
    } else if (!trees[at]) {
      make_entry(step);
    } else {
      attach(trees[at], locate(step.path), step.path);
      // Not pivot_root: the pins live in the old tree. Leaving takes a capability, and the kernel
      // gives no user namespace to a process in a chroot.
      if (step.path == "/" && (fchdir(trees[at].get()) != 0 || chroot(".") != 0)) {
        fail("change the root");
      }
    }
  }
  // Only now, since mount points were made in them.
  for (size_t at = 0; at < trees.size(); ++at) {
    if (view.mounts[at].read_only) restrict_tree(trees[at], MOUNT_ATTR_RDONLY, 0);
  }
}

}  // namespace

int namespace_flags(const View& view) {
  const bool mounts = view.overlay || !view.pinned.empty() || !view.frozen.empty() ||
                      !view.hidden.empty() || !view.mounts.empty();
  return (view.identity ? CLONE_NEWUSER : 0) | (mounts ? CLONE_NEWNS : 0) |
         (view.hostname ? CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS : 0);
}

void enter_view(const View& view) {
  if (view.identity) write_identity(view);
  if ((namespace_flags(view) & CLONE_NEWNS) == 0) return;
  // No mount of ours may reach the host, and no later one of the host's may arrive writable.
  if (sys::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    refuse_namespaces(view, errno);
  }
  if (view.overlay) mount_overlay(*view.overlay);
  if (!view.pinned.empty()) pin(view.pinned);
  const Fd blanks = view.hidden.empty() ? Fd() : make_blanks();
  for (const std::string& path : view.frozen) {
    const Fd place = locate(path);
    const Fd tree = copy_tree(place);
    restrict_tree(tree, MOUNT_ATTR_RDONLY);
    attach(tree, place, path);
  }
  for (const std::string& path : view.hidden) mask(path, blanks);
  arrange(view, blanks);
  if (view.hostname) {
    check(sethostname(view.hostname->data(), view.hostname->size()), "set the hostname");
  }
  // The old current folder lies beneath the mounts.
  check(chdir("/"), "enter the view");
}

}  // namespace sandlock::confine
