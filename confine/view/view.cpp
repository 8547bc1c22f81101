#include "confine/view/view.hpp"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "confine/view/covers.hpp"
#include "confine/view/mount_calls.hpp"
#include "confine/view/trees.hpp"

namespace sandlock::confine {
namespace {

void write_identity(const View& view) {
  const auto put = [&](const char* file, std::string_view text) {
    const Fd map = open_path(file, O_WRONLY);
    if (!map || !write_all(map.get(), text)) refuse_namespaces(view, errno);
  };
  put("/proc/self/setgroups", "deny");
  put("/proc/self/uid_map", cat(view.identity->uid, ' ', view.identity->outer_uid, " 1"));
  put("/proc/self/gid_map", cat(view.identity->gid, ' ', view.identity->outer_gid, " 1"));
}

// No mount of ours may reach the host, and no later one of the host's may arrive writable.
void part_from_host(const View& view) {
  if (sys::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    refuse_namespaces(view, errno);
  }
}

// Every source is copied before a mount can cover it, and while it is still writable.
std::vector<Fd> prepare_mounts(std::span<const Mount> steps) {
  std::vector<Fd> trees;
  trees.reserve(steps.size());
  for (const Mount& step : steps) trees.push_back(prepare_mount(step));
  return trees;
}

void arrange(std::span<const Mount> steps, const std::vector<Fd>& trees) {
  for (size_t at = 0; at < trees.size(); ++at) {
    const Mount& step = steps[at];
    if (!trees[at]) {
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
    if (steps[at].read_only) make_read_only(trees[at], 0);
  }
}

void enter_and_extend(const View& view, int mounts, std::span<const Mount> steps) {
  if (view.identity) {
    const Fd users(ioctl(mounts, NS_GET_USERNS));
    check(setns(users.get(), CLONE_NEWUSER), "join the sandbox's user namespace");
  }
  // A mount can be copied only in a namespace that we have rights in.
  check(unshare(CLONE_NEWNS), "copy the host's mounts");
  part_from_host(view);
  const std::vector<Fd> trees = prepare_mounts(steps);
  check(setns(mounts, CLONE_NEWNS), "join the sandbox's view");
  arrange(steps, trees);
}

}  // namespace

int namespace_flags(const View& view) {
  const bool mounts = !view.overlays.empty() || !view.pinned.empty() || !view.covers.empty() ||
                      !view.mounts.empty() || !view.stand_ins.empty() || view.read_only;
  return (view.identity ? CLONE_NEWUSER : 0) | (mounts ? CLONE_NEWNS : 0) |
         (view.own_ipc ? CLONE_NEWIPC : 0) | (view.hostname ? CLONE_NEWPID | CLONE_NEWUTS : 0);
}

ViewHandles enter_view(const View& view) {
  if (view.identity) write_identity(view);
  if ((namespace_flags(view) & CLONE_NEWNS) == 0) return {};
  part_from_host(view);
  ViewHandles handles{open_path("/proc/self/ns/mnt", O_RDONLY)};
  check(handles.mounts.get(), "open the view's namespace");
  if (view.own_ipc) handles.segments = open_path("/proc/sysvipc/shm", O_RDONLY);
  handles.empty_folder = make_file_system("tmpfs", "", MOUNT_ATTR_RDONLY);
  for (const Overlay& overlay : view.overlays) {
    if (mount_overlay(overlay)) continue;
    fail(
        "mount an overlay for the workspace (it needs the overlay module, and a layer on a local "
        "file system that is no overlay itself; see --fs-storage)");
  }
  const Fd blanks = cover_paths(view);
  const std::vector<Fd> trees = prepare_mounts(view.mounts);
  if (view.read_only) make_read_only(locate("/"));
  arrange(view.mounts, trees);
  if (view.hostname) {
    cover_own_proc(view.covers, blanks);
    check(sethostname(view.hostname->data(), view.hostname->size()), "set the hostname");
  }
  // The old current folder lies beneath the mounts.
  check(chdir("/"), "enter the view");
  return handles;
}

void extend_view(const View& view, int mounts, std::span<const Mount> steps) {
  // Only a process with one thread can change its namespaces.
  const auto problem = attempt_in_child([] { return check(fork(), "start a helper for a mount"); },
                                        [&] { enter_and_extend(view, mounts, steps); });
  if (problem) throw SandboxError(*problem);
}

std::optional<std::string> attempt_in_child(const std::function<pid_t()>& fork_child,
                                            const std::function<void()>& work) {
  Pipe report = make_pipe();
  const pid_t child = fork_child();
  if (child == 0) {
    try {
      work();
      write_all(report.write.get(), "\n");
    } catch (const std::exception& error) {
      write_all(report.write.get(), error.what());
    }
    _exit(0);
  }
  report.write.reset();
  std::string problem = read_all(report.read.get()).value_or("");
  retry([&] { return waitpid(child, nullptr, 0); });
  if (problem == "\n") return std::nullopt;
  return problem.empty() ? "a helper was killed" : problem;
}

}  // namespace sandlock::confine
