#include "view/probe.hpp"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.hpp"
#include "base/fd.hpp"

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
  Pipe report = make_pipe();
  const auto child = syscall(SYS_clone, confine::namespace_flags(view) | SIGCHLD, 0, 0, 0, 0);
  if (child < 0) confine::refuse_namespaces(view, errno);
  if (child == 0) {
    try {
      confine::enter_view(view);
      write_all(report.write.get(), "\n");
    } catch (const std::exception& error) {
      write_all(report.write.get(), error.what());
    }
    _exit(0);
  }
  report.write.reset();
  std::string problem = read_all(report.read.get()).value_or("");
  retry([&] { return waitpid(static_cast<pid_t>(child), nullptr, 0); });
  if (problem == "\n") return std::nullopt;
  return problem.empty() ? "the probe was killed" : problem;
} catch (const Error& error) {
  return error.what();
}

}  // namespace sandlock::view
