// The system calls that have been reviewed, as lists of names. Any other gets ENOSYS.
#pragma once

#include <span>
#include <string_view>

namespace sandlock::confine {

struct SyscallGroup {
  std::string_view name;
  std::string_view calls;
  bool allowed;  // by default; the others get EPERM
};

// Every reviewed call is in exactly one group.
std::span<const SyscallGroup> syscall_groups();
// Null if there is none.
const SyscallGroup* find_syscall_group(std::string_view name);

// Negative if this architecture lacks the call; kUnknownSyscall if nobody knows the name.
inline constexpr int kUnknownSyscall = -1;
int syscall_number(std::string_view name);

}  // namespace sandlock::confine
