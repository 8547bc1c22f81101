// The system calls on paths that the broker may watch.
#pragma once

#include <string_view>

namespace sandlock::confine {

inline constexpr std::string_view kPathCalls =
    "open openat openat2 creat execve execveat mkdir mkdirat rmdir mknod mknodat link linkat "
    "symlink symlinkat unlink unlinkat rename renameat renameat2 truncate";
inline constexpr std::string_view kRenameCalls = "rename renameat renameat2";
inline constexpr std::string_view kLayerCalls = "rename renameat renameat2 link linkat";
inline constexpr std::string_view kLookupCalls =
    "stat lstat newfstatat statx access faccessat faccessat2";
// The rest of those that must find a private place where no mount shows one.
inline constexpr std::string_view kPlaceCalls =
    "readlink readlinkat getcwd chdir statfs inotify_add_watch getxattr lgetxattr listxattr "
    "llistxattr";

}  // namespace sandlock::confine
