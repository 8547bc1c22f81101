// The kernel's mount calls. The C library wraps most of them only from glibc 2.36, whose
// <sys/mount.h> also clashes with the kernel's header.
#pragma once

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>

namespace sandlock::confine::sys {

template <class... Arguments>
int call(long number, Arguments... arguments) {
  return static_cast<int>(syscall(number, arguments...));
}

inline int mount(const char* source, const char* target, const char* type, unsigned long flags,
                 const char* options) {
  return call(SYS_mount, source, target, type, flags, options);
}

inline int open_tree(int folder, const char* path, unsigned flags) {
  return call(SYS_open_tree, folder, path, flags);
}

inline int move_mount(int from, const char* from_path, int to, const char* to_path,
                      unsigned flags) {
  return call(SYS_move_mount, from, from_path, to, to_path, flags);
}

inline int mount_setattr(int folder, const char* path, unsigned flags, mount_attr* change,
                         std::size_t size) {
  return call(SYS_mount_setattr, folder, path, flags, change, size);
}

inline int fsopen(const char* type, unsigned flags) {
  return call(SYS_fsopen, type, flags);
}

inline int fsconfig(int context, unsigned command, const char* key, const char* value, int number) {
  return call(SYS_fsconfig, context, command, key, value, number);
}

inline int fsmount(int context, unsigned flags, unsigned attributes) {
  return call(SYS_fsmount, context, flags, attributes);
}

}  // namespace sandlock::confine::sys
