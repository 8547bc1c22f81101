// The system calls that --explain watches.
#pragma once

#include <string_view>

namespace sandlock::confine {

inline constexpr std::string_view kPathCalls =
    "open openat openat2 creat execve execveat mkdir mkdirat rmdir mknod mknodat link linkat "
    "symlink symlinkat unlink unlinkat rename renameat renameat2 truncate";

}  // namespace sandlock::confine
