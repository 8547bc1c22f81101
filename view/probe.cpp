#include "view/probe.hpp"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.hpp"

namespace sandlock::view {

std::optional<confine::Identity> identity_for_mounting() {
  constexpr unsigned kNeeded = CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_SYS_CHROOT) |
                               CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER) |
                               CAP_TO_MASK(CAP_CHOWN);
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & kNeeded) == kNeeded) {
    return std::nullopt;
  }
  return confine::Identity{geteuid(), getegid(), geteuid(), getegid()};
}

std::optional<std::string> try_view(const confine::View& view) try {
  const auto fork_child = [&] {
    const auto child = syscall(SYS_clone, confine::namespace_flags(view) | SIGCHLD, 0, 0, 0, 0);
    if (child < 0) confine::refuse_namespaces(view, errno);
    return static_cast<pid_t>(child);
  };
  return confine::attempt_in_child(fork_child, [&] { confine::enter_view(view); });
} catch (const Error& error) {
  return error.what();
}

bool can_mount() {
  return !try_view({.identity = identity_for_mounting(), .read_only = true});
}

std::optional<std::string> try_isolation(const std::string& option) {
  return try_view({.option = option,
                   .identity = identity_for_mounting(),
                   .mounts = {{confine::Mount::Kind::Proc, "/proc"}},
                   .read_only = true,
                   .own_ipc = true,
                   .hostname = "probe"});
}

}  // namespace sandlock::view
