#include "confine/allow_list.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock::confine {
namespace {

void require_filter(int result) {
  if (result < 0) fail("filter a helper's system calls", -result);
}

}  // namespace

// The C library falls back from clone3, whose flags no filter can see, on this error.
AllowList::AllowList() : filter_(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), seccomp_release) {
  allow(
      "brk clock_gettime clock_nanosleep close exit exit_group futex getpid getrandom gettid "
      "gettimeofday madvise mremap munmap poll ppoll read restart_syscall rseq rt_sigaction "
      "rt_sigprocmask rt_sigreturn sched_getaffinity sched_yield set_robust_list sigaltstack "
      "write");
  allow("mmap mprotect", {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}});
  allow("tgkill", {{0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(getpid()), 0}});
}

void AllowList::allow(std::string_view names, std::initializer_list<scmp_arg_cmp> only_if) {
  for (const std::string_view name : words(names)) {
    const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (number < 0) continue;
    require_filter(seccomp_rule_add_array(filter_.get(), SCMP_ACT_ALLOW, number, only_if.size(),
                                          only_if.begin()));
  }
}

void AllowList::enforce() const {
  require_filter(seccomp_load(filter_.get()));
}

void limit_memory([[maybe_unused]] size_t bytes) {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  const rlimit memory{bytes, bytes};
  setrlimit(RLIMIT_DATA, &memory);  // it fails if the limit is lower already
#endif
}

}  // namespace sandlock::confine
