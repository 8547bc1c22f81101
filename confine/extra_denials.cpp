// --extra-deny-syscall is a filter of its own, which a command takes on just before its exec. So
// it may name calls that init needs, and the main filter stays one of the built-in ones.
#include <seccomp.h>

#include <algorithm>

#include "base/text.hpp"
#include "confine/bpf.hpp"
#include "confine/filter.hpp"
#include "confine/syscalls.hpp"
#include "sandlock/error.hpp"

namespace sandlock::confine {
namespace {

std::vector<std::string_view> calls_named(const std::string& name) {
  if (const SyscallGroup* group = find_syscall_group(name)) return words(group->calls);
  if (syscall_number(name) != kUnknownSyscall) return {name};
  std::vector<std::string> known;
  for (const SyscallGroup& group : syscall_groups()) {
    known.emplace_back(group.name);
    for (const std::string_view call : words(group.calls)) known.emplace_back(call);
  }
  throw PolicyError(cat("--extra-deny-syscall: ", quote(name), " is not a system call or a group",
                        suggestion(name, known)));
}

// Any other call gets ENOSYS already, which is what makes a C library use an older one instead.
bool is_reviewed(std::string_view call) {
  return std::ranges::any_of(syscall_groups(), [&](const SyscallGroup& group) {
    return std::ranges::count(words(group.calls), call) > 0;
  });
}

}  // namespace

Filter make_denial_filter(const Policy& policy) {
  Verdicts verdicts{{0, SCMP_ACT_ALLOW}};
  for (const std::string& name : policy.extra_deny_syscalls) {
    if (std::ranges::count(policy.extra_allow_syscalls, name) > 0) {
      throw PolicyError(cat(quote(name), " is both allowed and denied; drop one of the two"));
    }
    for (const std::string_view call : calls_named(name)) {
      const int number = syscall_number(call);
      if (number < 0 || !is_reviewed(call)) continue;
      verdicts[number] = SCMP_ACT_ERRNO(EPERM);
      verdicts.try_emplace(number + 1, SCMP_ACT_ALLOW);
    }
  }
  return verdicts.size() > 1 ? search_call_numbers(verdicts) : Filter();
}

void require_exec(const Policy& policy) {
  for (const std::string& name : policy.extra_deny_syscalls) {
    if (std::ranges::count(calls_named(name), "execve") == 0) continue;
    throw PolicyError(cat("--extra-deny-syscall ", name, " refuses execve, so no command could ",
                          "start; to stop new processes, deny fork, vfork and clone"));
  }
}

}  // namespace sandlock::confine
