// The path must reach the kernel as written, since programs read it back with getsockname. So a
// helper takes on the caller's folder, view and Landlock rules, and the kernel does the judging.
#include "broker/net/unix_bind.hpp"

#include <linux/capability.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/privileges.hpp"

namespace sandlock::broker {
namespace {

constexpr unsigned kChroot = CAP_TO_MASK(CAP_SYS_CHROOT);

bool set_capabilities(unsigned permitted, unsigned effective) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{{{effective, permitted, 0}}};
  return syscall(SYS_capset, &header, sets.data()) == 0;
}

struct BindOrder {
  int socket;
  Address address;
  int ruleset;  // -1 if somebody has allowed this one bind
  mode_t mask;
  int folder;
  // These two only for a view of its own.
  Fd users;
  Fd root;
};

// The right to chroot comes from the sandbox's user namespace, or is root's own.
bool enter_root(const BindOrder& order) {
  return (!order.users || setns(order.users.get(), CLONE_NEWUSER) == 0) &&
         set_capabilities(kChroot, kChroot) && fchdir(order.root.get()) == 0 && chroot(".") == 0 &&
         set_capabilities(0, 0);
}

// The parent has threads, so this makes system calls only. Returns an errno value.
int bind_in_helper(const BindOrder& order) {
  const bool in_view = !order.root || enter_root(order);
  umask(order.mask);
  const bool bound = in_view && fchdir(order.folder) == 0 &&
                     (order.ruleset < 0 || confine::enforce_ruleset(order.ruleset)) &&
                     bind(order.socket, order.address.get(), order.address.size) == 0;
  return bound ? 0 : errno;
}

// The low half of the inode number of the file that a socket is bound to, if the kernel tells.
std::optional<std::uint32_t> bound_inode(ino_t socket_inode) {
  struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
            {.sdiag_family = AF_UNIX,
             .udiag_states = UINT32_MAX,
             .udiag_ino = static_cast<std::uint32_t>(socket_inode),
             .udiag_show = UDIAG_SHOW_VFS,
             .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
  struct {
    nlmsghdr header;
    unix_diag_msg body;
    nlattr attribute;
    unix_diag_vfs file;
  } reply{};
  const Fd diag(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(diag.get(), &request, sizeof request, 0) < 0 ||
      recv(diag.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.attribute.nla_type != UNIX_DIAG_VFS) {
    return std::nullopt;
  }
  return reply.file.udiag_vfs_ino;
}

// The workload may have renamed an outside server's socket over ours in the meantime. Either test
// tells them apart, and a host may lack one of the two.
bool is_the_new_file(int file, const Socket& socket, const timespec& before) {
  struct statx info{};
  if (statx(file, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_BTIME, &info) != 0 ||
      !S_ISSOCK(info.stx_mode)) {
    return false;
  }
  const auto inode = bound_inode(socket.inode);
  const bool dated = (info.stx_mask & STATX_BTIME) != 0;
  const bool recent =
      std::pair<std::int64_t, std::int64_t>(info.stx_btime.tv_sec, info.stx_btime.tv_nsec) >=
      std::pair<std::int64_t, std::int64_t>(before.tv_sec, before.tv_nsec);
  return (inode || dated) && (!inode || *inode == static_cast<std::uint32_t>(info.stx_ino)) &&
         (!dated || recent);
}

}  // namespace

void drop_broker_privileges(const Context& context) {
  const confine::View& view = context.view;
  if (view.identity || namespace_flags(view) == 0) return confine::drop_privileges();
  if (!set_capabilities(kChroot, 0)) fail("drop the capabilities");
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

Fd bind_as_workload(const Context& context, const Call& call, const Socket& socket,
                    const std::string& path, const BindPlace& place) {
  BindOrder order{socket.fd.get(), Address::path(place.address),
                  call.was_excused() ? -1 : context.init.ruleset.get(), call.file_mask(),
                  place.folder.get()};
  if (call.source().own_mounts) {
    const std::string caller = cat("/proc/", call.thread());
    if (context.view.identity) order.users = open_path(caller + "/ns/user", O_RDONLY);
    order.root = open_path(caller + "/root", O_PATH);
    checked(order.root.get());
  }

  timespec before{};
  clock_gettime(CLOCK_REALTIME_COARSE, &before);
  // With no exit signal, the supervisor's waitpid(-1) leaves it to us.
  const auto helper = static_cast<pid_t>(checked(syscall(SYS_clone, 0, 0, 0, 0, 0)));
  if (helper == 0) syscall(SYS_exit_group, bind_in_helper(order));
  int status = 0;
  checked(retry([&] { return waitpid(helper, &status, __WCLONE); }));
  if (status != 0) throw CallError{WIFEXITED(status) ? WEXITSTATUS(status) : EINTR};

  try {
    Fd file = call.resolve(AT_FDCWD, path, /*follow=*/false);
    return is_the_new_file(file.get(), socket, before) ? std::move(file) : Fd();
  } catch (const CallError&) {
    return {};
  }
}

}  // namespace sandlock::broker
