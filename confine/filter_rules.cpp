// What the filter allows, refuses and hands to the broker.
#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>
#include <map>
#include <memory>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/uapi.hpp"
#include "confine/bpf.hpp"
#include "confine/filter.hpp"
#include "confine/path_calls.hpp"
#include "confine/refused_ioctls.hpp"
#include "confine/syscalls.hpp"

namespace sandlock::confine {
namespace {

using Action = std::uint32_t;
using Condition = scmp_arg_cmp;

constexpr Action kNotPermitted = SCMP_ACT_ERRNO(EPERM);
constexpr Action kNoAccess = SCMP_ACT_ERRNO(EACCES);
constexpr Action kUnknown = SCMP_ACT_ERRNO(ENOSYS);

Condition masked(unsigned argument, std::uint64_t mask, std::uint64_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}
// The kernel reads only the low half of an int, so the high half must not defeat a match.
Condition is(unsigned argument, std::uint32_t value) {
  return masked(argument, UINT32_MAX, value);
}
Condition has(unsigned argument, std::uint32_t bits) {
  return masked(argument, bits, bits);
}
Condition is_not(unsigned argument, std::uint64_t value) {
  return {argument, SCMP_CMP_NE, value, 0};
}
Condition above(unsigned argument, std::uint64_t value) {
  return {argument, SCMP_CMP_GT, value, 0};
}

// Like a call, a command of fcntl is unknown until it has been reviewed. The call's number must
// have been loaded. Ranges are beyond libseccomp.
Filter check_fcntl_command() {
  constexpr Action kNoSuchCommand = SCMP_ACT_ERRNO(EINVAL);
  constexpr unsigned kLastGeneric = 17;  // F_GETOWNER_UIDS
  // A lease or a delegation stalls outside writers.
  const Filter commands = search_verdicts({{0, std::nullopt},
                                           {kLastGeneric + 1, kNoSuchCommand},
                                           {F_OFD_GETLK, std::nullopt},
                                           {F_OFD_SETLKW + 1, kNoSuchCommand},
                                           {F_SETLEASE, kNoAccess},
                                           {F_SETLEASE + 1, std::nullopt},
                                           {F_SETDELEG, kNoAccess},
                                           {F_SETDELEG + 1, kNoSuchCommand}});
  static_assert(std::endian::native == std::endian::little, "the low half must come first");
  const auto length = static_cast<std::uint8_t>(commands.size() + 1);
  Filter code{
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, length),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args) + sizeof(std::uint64_t))};
  code.insert(code.end(), commands.begin(), commands.end());
  return code;
}

class FilterBuilder {
 public:
  explicit FilterBuilder(unsigned traits) : traits_(traits) {}

  [[nodiscard]] unsigned traits() const { return traits_; }
  [[nodiscard]] bool with(Trait trait) const { return (traits_ & trait) != 0; }
  [[nodiscard]] Action judged() const { return with(kBrokered) ? SCMP_ACT_NOTIFY : kNotPermitted; }
  // --explain has the broker say no, so that it can tell what was refused.
  [[nodiscard]] Action refused() const { return with(kTrapPaths) ? judged() : kNotPermitted; }

  void allow(std::string_view names) {
    for (const std::string_view name : words(names)) {
      if (const int number = syscall_number(name); number >= 0) reviewed_.insert(number);
    }
  }

  // A rule with no conditions replaces all earlier ones for its call, and later ones lose to it.
  void add(std::string_view names, Action action, const std::vector<Condition>& conditions = {}) {
    allow(names);
    for (const std::string_view name : words(names)) {
      const int number = syscall_number(name);
      if (number < 0) continue;
      std::vector<Rule>& rules = rules_[number];
      if (conditions.empty()) rules.clear();
      if (rules.empty() || !rules.front().conditions.empty()) rules.push_back({action, conditions});
    }
  }

  [[nodiscard]] Filter compile() const {
    const std::unique_ptr<void, decltype(&seccomp_release)> context(seccomp_init(SCMP_ACT_ALLOW),
                                                                    seccomp_release);
    const auto must = [](int result) {
      if (result < 0) fail("compile the seccomp filter", -result);
    };
    must(seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, kUnknown));
    must(seccomp_attr_set(context.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));
    for (const auto& [number, rules] : rules_) {
      for (const Rule& rule : rules) {
        if (rule.conditions.empty()) continue;
        must(seccomp_rule_add_array(context.get(), rule.action, number, rule.conditions.size(),
                                    rule.conditions.data()));
      }
    }
    const Fd file = make_memfd("filter");
    must(seccomp_export_bpf(context.get(), file.get()));
    lseek(file.get(), 0, SEEK_SET);
    const std::string bytes = read_all(file.get()).value_or("");
    if (bytes.empty()) fail("read the seccomp filter");

    Filter conditional(bytes.size() / sizeof(sock_filter));
    std::memcpy(conditional.data(), bytes.data(), bytes.size());

    Filter filter = search_call_numbers(plain_verdicts());
    for (const Filter& part : {check_fcntl_command(), drop_empty_tests(conditional)}) {
      filter.insert(filter.end(), part.begin(), part.end());
    }
    return filter;
  }

 private:
  struct Rule {
    Action action;
    std::vector<Condition> conditions;
  };

  // Every verdict that the call's number alone decides. libseccomp would spend a test on each
  // call, where neighbours can share one.
  [[nodiscard]] Verdicts plain_verdicts() const {
    Verdicts verdicts{{0, kUnknown}};
    for (const unsigned number : reviewed_) {
      verdicts[number] = SCMP_ACT_ALLOW;
      verdicts[number + 1] = kUnknown;
    }
    for (const auto& [number, rules] : rules_) {
      const Rule& first = rules.front();
      verdicts[number] = first.conditions.empty() ? std::optional(first.action) : std::nullopt;
    }
    verdicts[SYS_fcntl] = std::nullopt;
    return verdicts;
  }

  unsigned traits_;
  std::set<unsigned> reviewed_;
  std::map<int, std::vector<Rule>> rules_;
};

void confine_processes(FilterBuilder& builder) {
  for (const unsigned flag : {CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
                              CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET}) {
    builder.add("clone", builder.refused(), {has(0, flag)});
  }
  builder.add("unshare", builder.refused(), {above(0, CLONE_SYSVSEM | CLONE_FILES | CLONE_FS)});
  builder.add("unshare", builder.refused(), {has(0, CLONE_NEWNS)});
  // A process that outlived its broker could otherwise answer its own calls.
  builder.add("seccomp", SCMP_ACT_ERRNO(builder.with(kBrokered) ? EBUSY : kUnsupervisedErrno),
              {has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)});
  if (builder.with(kBrokered)) {
    // The broker could not read the arguments of a process that is not dumpable.
    builder.add("prctl", SCMP_ACT_ERRNO(0), {is(0, PR_SET_DUMPABLE), is(1, 0)});
  }

  // A process may name itself as 0 for free.
  if (builder.with(kPinCores)) builder.add("sched_setaffinity", builder.judged());
  builder.add("sched_setaffinity sched_setparam sched_setscheduler sched_setattr", builder.judged(),
              {is_not(0, 0)});
  builder.add("prlimit64", builder.judged(), {is_not(0, 0), is_not(2, 0)});
  builder.add("setpriority ioprio_set", builder.judged(), {is_not(1, 0)});
  builder.add("setpriority", builder.judged(), {is_not(0, PRIO_PROCESS)});
  builder.add("ioprio_set", builder.judged(), {is_not(0, IOPRIO_WHO_PROCESS)});

  if (!builder.with(kTrapSignals)) return;
  builder.add("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal",
              builder.judged());
  // These aim SIGIO at a process, or at a terminal's foreground group.
  for (const int request : {F_SETOWN, F_SETOWN_EX}) {
    builder.add("fcntl", builder.judged(), {is(1, request)});
  }
  builder.add("fcntl", builder.judged(), {is(1, F_SETFL), has(2, O_ASYNC)});
  builder.add("ioctl", builder.judged(), {is(1, FIOASYNC)});
  for (const int request : {FIOSETOWN, SIOCSPGRP}) {
    builder.add("ioctl", kNotPermitted, {is(1, request)});
  }
}

void confine_files(FilterBuilder& builder) {
  for (const unsigned request : {TIOCSTI, TIOCLINUX, TIOCSETD}) {
    builder.add("ioctl", kNotPermitted, {is(1, request)});
  }
  for (const std::uint32_t request : kRefusedIoctls) {
    builder.add("ioctl", kNotPermitted, {masked(1, kIoctlTypeAndNumber, request)});
  }
  if (builder.with(kTrapMetadata)) {
    builder.add(find_syscall_group("metadata")->calls, builder.judged());
    for (const unsigned request : {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR}) {
      builder.add("ioctl", builder.judged(), {is(1, request)});
    }
  }

  for (const auto& [mask, flags] : refused_open_flags(builder.traits())) {
    builder.add("open", kNoAccess, {masked(1, mask, flags)});
    builder.add("openat", kNoAccess, {masked(2, mask, flags)});
  }
  if (builder.with(kGuardTruncate)) builder.add("truncate", builder.judged());
  if (builder.with(kLayers)) builder.add(kLayerCalls, builder.judged());
  if (builder.with(kProject)) {
    builder.add(kRenameCalls, builder.judged());
    builder.add("openat", builder.judged(), {masked(2, kBareListing.mask, kBareListing.flags)});
  }
}

void broker_files(FilterBuilder& builder) {
  builder.add(kPathCalls, builder.judged());
  // The broker would open files past any Landlock rules that the workload gave itself.
  builder.add("landlock_create_ruleset", SCMP_ACT_ERRNO(EOPNOTSUPP));
  builder.add("rt_sigaction", builder.judged(), {is(0, SIGCHLD), is_not(1, 0)});
  if (!builder.with(kBrokerPlaces)) return;
  builder.add(kPlaceCalls, builder.judged());
  // Landlock would say EACCES, after which some libraries do not try the terminal's name.
  builder.add("ioctl", kNotPermitted, {is(1, TIOCGPTPEER)});
}

void trap_lookups(FilterBuilder& builder) {
  for (const std::string_view name : words(kLookupCalls)) {
    // With a descriptor and AT_EMPTY_PATH these two stand for fstat.
    if (name == "newfstatat" || name == "statx") {
      builder.add(name, builder.judged(), {masked(name == "statx" ? 2 : 3, AT_EMPTY_PATH, 0)});
      builder.add(name, builder.judged(), {is(0, AT_FDCWD)});
    } else {
      builder.add(name, builder.judged());
    }
  }
}

// Unix sockets, TCP, UDP, and the netlink family that lists interfaces.
void confine_socket_kinds(FilterBuilder& builder) {
  constexpr unsigned kTypeMask = 0xf;
  constexpr unsigned kHighestTypeBit = 0x8;
  constexpr Action kNoFamily = SCMP_ACT_ERRNO(EAFNOSUPPORT);
  builder.add("socketpair", kNoFamily, {is_not(0, AF_UNIX)});
  if (builder.with(kNoDatagrams)) {
    for (const unsigned type : {SOCK_DGRAM, SOCK_RAW}) {
      builder.add("socketpair", builder.judged(), {masked(1, kTypeMask, type)});
    }
  }
  if (builder.with(kTrapSocket)) {
    builder.add("socket", builder.judged());
    return;
  }
  builder.add("socket", kNoFamily, {above(0, AF_NETLINK)});
  for (unsigned family = 0; family < AF_NETLINK; ++family) {
    if (family == AF_UNIX) {
      if (builder.with(kNoUnixSockets)) builder.add("socket", kNoAccess, {is(0, family)});
    } else if (family != AF_INET && family != AF_INET6) {
      builder.add("socket", kNoFamily, {is(0, family)});
    } else if (builder.with(kNoInternet)) {
      builder.add("socket", kNoAccess, {is(0, family)});
    } else {
      // What is left is SOCK_STREAM and SOCK_DGRAM, for which only TCP and UDP are this low.
      for (const Condition& odd :
           {above(2, IPPROTO_UDP), is(2, IPPROTO_ICMP), has(1, SOCK_STREAM | SOCK_DGRAM),
            has(1, SOCK_RDM), has(1, kHighestTypeBit)}) {
        builder.add("socket", SCMP_ACT_ERRNO(EPROTONOSUPPORT), {is(0, family), odd});
      }
      // Even a failed write binds a UDP socket, where anyone could reach it.
      if (!builder.with(kBrokered) || builder.with(kTrapSend)) {
        builder.add("socket", builder.judged(), {is(0, family), masked(1, kTypeMask, SOCK_DGRAM)});
      }
    }
  }
  builder.add("socket", kNoFamily, {is(0, AF_NETLINK), is_not(2, NETLINK_ROUTE)});
}

void confine_sockets(FilterBuilder& builder) {
  confine_socket_kinds(builder);
  // Source routes and multicast reports send packets to hosts that no call has named.
  for (const int option : {IP_OPTIONS, IP_ADD_MEMBERSHIP, IP_ADD_SOURCE_MEMBERSHIP,
                           MCAST_JOIN_GROUP, MCAST_JOIN_SOURCE_GROUP}) {
    builder.add("setsockopt", kNotPermitted, {is(1, IPPROTO_IP), is(2, option)});
  }
  for (const int option : {IPV6_RTHDR, IPV6_2292PKTOPTIONS, IPV6_JOIN_GROUP, MCAST_JOIN_GROUP,
                           MCAST_JOIN_SOURCE_GROUP}) {
    builder.add("setsockopt", kNotPermitted, {is(1, IPPROTO_IPV6), is(2, option)});
  }
  // Fast Open connects without calling connect.
  constexpr Action kNoFastOpen = SCMP_ACT_ERRNO(EOPNOTSUPP);
  builder.add("sendmsg", kNoFastOpen, {has(2, MSG_FASTOPEN)});
  builder.add("sendto sendmmsg", kNoFastOpen, {has(3, MSG_FASTOPEN)});
  if (!builder.with(kBrokered)) return;

  builder.add("connect bind listen", builder.judged());
  if (!builder.with(kNoDatagrams)) {
    builder.add("sendto", builder.judged(), {masked(3, MSG_FASTOPEN, 0), is_not(4, 0)});
  }
  if (builder.with(kTrapSend)) {
    builder.add("sendmsg", builder.judged(), {masked(2, MSG_FASTOPEN, 0)});
    builder.add("sendmmsg", builder.judged(), {masked(3, MSG_FASTOPEN, 0)});
    // The broker sends from its own copy, so no completion would ever be reported.
    builder.add("setsockopt", SCMP_ACT_ERRNO(ENOPROTOOPT), {is(1, SOL_SOCKET), is(2, SO_ZEROCOPY)});
  }
  // A port that is shared takes a slower look, to be sure that all its receivers are the sandbox's.
  if (builder.with(kTrapSend) || builder.with(kTrapSocket)) {
    builder.add("setsockopt", builder.judged(), {is(1, SOL_SOCKET), is(2, SO_REUSEPORT)});
  }
  if (builder.with(kTrapReceive) || builder.with(kTrapNames)) {
    builder.add("recvfrom", builder.judged(), {is_not(4, 0)});
  }
  if (builder.with(kTrapReceive)) builder.add("recvmsg", builder.judged());
  if (!builder.with(kTrapNames)) return;
  builder.add("getsockname getpeername", builder.judged());
  if (!builder.with(kTrapSocket)) builder.add("accept accept4", builder.judged());
}

}  // namespace

std::vector<OpenFlags> refused_open_flags(unsigned traits) {
  std::vector<OpenFlags> refused;
  // Access mode 3 needs no right at all, yet gives a descriptor for ioctl.
  if ((traits & (kGuardIoctlOpen | kGuardTruncate)) != 0)
    refused.push_back({O_PATH | O_ACCMODE, O_ACCMODE});
  if ((traits & kGuardTruncate) != 0)
    refused.push_back({O_PATH | O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC});
  return refused;
}

Filter compile_filter(const FilterShape& shape) {
  FilterBuilder builder(shape.traits);
  for (const SyscallGroup& group : syscall_groups()) {
    const bool for_projects =
        group.name == "ptrace" || (group.name == "sysv_ipc" && !builder.with(kBrokerPlaces));
    if (group.allowed || (for_projects && builder.with(kProject)) ||
        std::ranges::count(shape.allowed, group.name) > 0) {
      builder.allow(group.calls);
    } else {
      builder.add(group.calls, builder.refused());
    }
  }
  confine_processes(builder);
  confine_files(builder);
  confine_sockets(builder);
  if (builder.with(kTrapPaths)) builder.add(kPathCalls, builder.judged());
  if (builder.with(kTrapLookups)) trap_lookups(builder);
  if (builder.with(kBrokerFiles)) broker_files(builder);
  // Its flags are in memory.
  if (builder.with(kGuardIoctlOpen) || builder.with(kGuardTruncate) || builder.with(kBrokerFiles))
    builder.add("openat2", kUnknown);
  return builder.compile();
}

}  // namespace sandlock::confine
