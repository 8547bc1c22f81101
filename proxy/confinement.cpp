#include "proxy/confinement.hpp"

#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"
#include "confine/landlock.hpp"
#include "confine/privileges.hpp"
#include "proxy/http/limits.hpp"

namespace sandlock::proxy {
namespace {

// None takes an address to send to, so a socket reaches only the peer that the broker chose.
constexpr std::string_view kFreeCalls =
    "brk clock_gettime clock_nanosleep close exit exit_group futex getpid getrandom getsockopt "
    "gettid gettimeofday madvise mremap munmap poll ppoll read recvfrom recvmsg restart_syscall "
    "rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity sched_yield set_robust_list "
    "setsockopt shutdown sigaltstack write";

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kLimitsMemory = false;  // their shadow memory would count
#else
constexpr bool kLimitsMemory = true;
#endif

void filter_calls() {
  // The C library falls back from clone3, whose flags no filter can see, on this error.
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), seccomp_release);
  const auto require = [](int result) {
    if (result < 0) fail("filter the proxy's system calls", -result);
  };
  const auto allow = [&](std::string_view name, std::initializer_list<scmp_arg_cmp> only_if) {
    const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (number < 0) return;  // this architecture lacks it
    require(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, number, only_if.size(),
                                   only_if.begin()));
  };
  for (const std::string_view name : words(kFreeCalls)) allow(name, {});
  allow("mmap", {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}});
  allow("mprotect", {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}});
  allow("clone", {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
  allow("tgkill", {{0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(getpid()), 0}});
  require(seccomp_load(filter.get()));
}

}  // namespace

void confine_proxy() {
  const rlimit memory{kMostMemory, kMostMemory};
  if (kLimitsMemory) setrlimit(RLIMIT_DATA, &memory);  // it fails if the limit is lower already
  confine::drop_privileges();
  const confine::Ruleset no_files({.files = confine::landlock::kFirstAbi});
  if (!confine::enforce_ruleset(no_files.fd())) fail("enforce Landlock on the proxy");
  filter_calls();
}

}  // namespace sandlock::proxy
