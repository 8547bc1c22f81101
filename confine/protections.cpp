#include "confine/protections.hpp"

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"

namespace sandlock::confine {
namespace {

constexpr const char* kYamaScope = "/proc/sys/kernel/yama/ptrace_scope";
constexpr std::array kFirstAbiWith{2, 3, 4, 5, 6, 6};

bool listed(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

unsigned socket_traits(const rules::Needs& needs, const Host& host) {
  const unsigned receives = needs.receives ? kTrapReceive : 0U;
  if (!host.has_datagrams()) return kTrapSocket | kNoDatagrams;
  if (!host.takes_fds) return kTrapSocket | kTrapSend | receives;
  // From ABI 10 Landlock refuses every addressed datagram, which is all that "no network" needs.
  return (needs.sends || host.abi < 10 ? kTrapSend : 0U) | receives;
}

}  // namespace

Host Host::probe() {
  // The calls are made with bad arguments, so that their errors tell who answered.
  Host host{.abi = landlock_abi()};
  syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, nullptr);
  if (errno == EBUSY) host.nesting = Nesting::Listener;
  if (errno == kUnsupervisedErrno) host.nesting = Nesting::Unsupervised;
  host.seccomp = host.nesting != Nesting::None || errno == EFAULT;
  syscall(SYS_pidfd_getfd, -1, 0, 0);
  host.takes_fds = errno == EBADF;
  syscall(SYS_pidfd_open, -1, 0);
  host.takes_fds = host.takes_fds && errno == EINVAL;
  return host;
}

void Host::require_usable(bool supervised) const {
  if (abi == 0 && nesting == Nesting::Listener) {
    throw PolicyError(
        "Landlock is missing, or this runs inside a sandbox whose broker opens its files, where "
        "no sandbox can be nested");
  }
  if (abi == 0) {
    throw PolicyError(
        "this kernel has no Landlock; use Linux 5.19 or later with 'landlock' in its lsm= list");
  }
  if (!seccomp) throw PolicyError("this kernel has no seccomp filters, which sandlock needs");
  if (supervised && to_number<int>(trim(read_file(kYamaScope).value_or(""))) >= 2) {
    throw PolicyError(
        "kernel.yama.ptrace_scope is above 1, so the broker could not read the calls that it "
        "judges; set it to 1, or add --no-supervisor");
  }
  if (supervised && nesting == Nesting::Listener) {
    throw PolicyError(
        "a nested sandbox cannot have a supervisor, because the kernel allows one seccomp listener "
        "for a process; add --no-supervisor");
  }
  if (supervised && nesting == Nesting::Unsupervised) {
    throw PolicyError(
        "this runs inside an unsupervised sandbox, whose filter refuses the calls that a "
        "supervisor needs; add --no-supervisor");
  }
}

Mechanism Host::mechanism(Protection protection, bool supervised) const {
  if (abi >= kFirstAbiWith.at(static_cast<size_t>(protection))) return Mechanism::Landlock;
  if (abi == 0 || !seccomp || protection == Protection::Refer) return Mechanism::None;
  return supervised || protection != Protection::Signals ? Mechanism::Seccomp : Mechanism::None;
}

Enforcement::Enforcement(const Policy& policy, const Host& host, bool supervised)
    : host_(host), supervised_(supervised) {
  host.require_usable(supervised);
  for (size_t at = 0; at < mechanisms_.size(); ++at) {
    const std::string_view name = kProtectionNames.at(at);
    if (listed(policy.disable, name)) continue;
    mechanisms_.at(at) = host.mechanism(static_cast<Protection>(at), supervised);
    if (mechanisms_.at(at) == Mechanism::None && !listed(policy.allow_degraded, name)) {
      throw PolicyError(cat(name, " needs Landlock ABI ", kFirstAbiWith.at(at), " and this is ABI ",
                            host.abi, "; --allow-degraded ", name, " runs without it"));
    }
  }

  const auto when = [](bool needed, Trait trait) { return needed ? unsigned{trait} : 0U; };
  filter_.traits = when(by(Protection::Truncate) == Mechanism::Seccomp, kGuardTruncate) |
                   when(by(Protection::IoctlDevice) == Mechanism::Seccomp, kGuardIoctlOpen) |
                   when(by(Protection::Signals) == Mechanism::Seccomp, kTrapSignals);
  if (supervised) {
    filter_.traits |= kBrokered | kTrapMetadata;
  } else {
    // An outer broker connects from outside our Landlock domain.
    const bool landlock_sees_unix = host.abi >= 9 && host.nesting == Nesting::None;
    filter_.traits |= when(by(Protection::Tcp) != Mechanism::None, kNoInternet) |
                      when(!landlock_sees_unix, kNoUnixSockets) |
                      when(!landlock_sees_unix, kNoDatagrams);
  }
  filter_.allowed = policy.extra_allow_syscalls;
}

FilterShape Enforcement::filter(const rules::Needs& needs) const {
  FilterShape shape = filter_;
  if (needs.names) shape.traits |= kTrapNames;
  if (needs.affinity) shape.traits |= kPinCores;
  if (supervised_) shape.traits |= socket_traits(needs, host_) | (needs.paths ? kTrapPaths : 0U);
  return shape;
}

Handled Enforcement::file_layer() const {
  const auto when = [&](Protection protection, std::uint64_t rights) {
    return by(protection) == Mechanism::Landlock ? rights : 0;
  };
  return {.files = landlock::kFirstAbi | when(Protection::Refer, landlock::ACCESS_FS_REFER) |
                   when(Protection::Truncate, landlock::ACCESS_FS_TRUNCATE) |
                   when(Protection::IoctlDevice, landlock::ACCESS_FS_IOCTL_DEV)};
}

Handled Enforcement::shared_layer() const {
  const auto when = [&](Protection protection, std::uint64_t rights) {
    return by(protection) == Mechanism::Landlock ? rights : 0;
  };
  // No rule grants any of these. What the policy allows, the broker does from outside.
  return {
      .files = (host_.abi >= 2 ? landlock::ACCESS_FS_REFER : 0) |
               (host_.abi >= 9 ? landlock::ACCESS_FS_RESOLVE_UNIX : 0),
      .network =
          when(Protection::Tcp, landlock::ACCESS_NET_BIND_TCP | landlock::ACCESS_NET_CONNECT_TCP) |
          (host_.abi >= 10 ? landlock::ACCESS_NET_BIND_UDP | landlock::ACCESS_NET_CONNECT_SEND_UDP
                           : 0),
      .scopes = when(Protection::Signals, landlock::SCOPE_SIGNAL) |
                when(Protection::Abstract, landlock::SCOPE_ABSTRACT_UNIX_SOCKET)};
}

void enforce_shared_layer(const Enforcement& enforcement, bool all_threads) {
  if (enforcement.host().abi < 2) return;
  const Ruleset ruleset(enforcement.shared_layer());
  // Any layer forbids cross-folder rename unless it grants it; that is the file layer's to decide.
  const Fd root = open_path("/", O_PATH);
  ruleset.allow(check(root.get(), "open the root folder"), landlock::ACCESS_FS_REFER);
  if (!enforce_ruleset(ruleset.fd(), all_threads)) fail("enforce Landlock");
}

}  // namespace sandlock::confine
