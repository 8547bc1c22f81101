#include "confine/syscalls.hpp"

#include <seccomp.h>

#include <algorithm>
#include <array>
#include <string>

namespace sandlock::confine {
namespace {

// clone3 is left out: its flags are in memory, where no filter can see them, and ENOSYS makes C
// libraries use clone.
constexpr auto kGroups = std::to_array<SyscallGroup>({
    {"io",
     "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
     "close_range dup dup2 dup3 fcntl ioctl flock pipe pipe2 sendfile splice tee vmsplice "
     "copy_file_range fsync fdatasync sync syncfs sync_file_range fallocate fadvise64 readahead "
     "ftruncate cachestat poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl "
     "epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 io_setup io_destroy io_submit io_cancel "
     "io_getevents io_pgetevents",
     true},
    {"files",
     "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
     "faccessat2 getdents getdents64 getcwd chdir fchdir readlink readlinkat mkdir mkdirat rmdir "
     "mknod mknodat link linkat symlink symlinkat unlink unlinkat rename renameat renameat2 "
     "truncate umask getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr "
     "listxattrat file_getattr name_to_handle_at inotify_init inotify_init1 inotify_add_watch "
     "inotify_rm_watch",
     true},
    {"metadata",
     "chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat "
     "utimensat setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr "
     "removexattrat file_setattr",
     true},
    {"memory",
     "brk mmap munmap mremap mprotect msync mincore madvise mlock mlock2 munlock mlockall "
     "munlockall remap_file_pages memfd_create membarrier mseal map_shadow_stack pkey_alloc "
     "pkey_free pkey_mprotect mbind get_mempolicy set_mempolicy set_mempolicy_home_node move_pages",
     true},
    {"process",
     "fork vfork clone unshare execve execveat exit exit_group wait4 waitid getpid getppid gettid "
     "getpgid getpgrp setpgid getsid setsid pidfd_open prctl arch_prctl personality rseq futex "
     "futex_waitv futex_wake futex_wait futex_requeue set_tid_address set_robust_list "
     "get_robust_list restart_syscall seccomp landlock_create_ruleset landlock_add_rule "
     "landlock_restrict_self uname sysinfo getrandom getcpu getrusage times",
     true},
    {"identity",
     "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
     "setresuid setresgid setfsuid setfsgid setgroups capget capset",
     true},
    {"scheduling",
     "getrlimit setrlimit prlimit64 getpriority setpriority ioprio_get ioprio_set sched_yield "
     "sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler "
     "sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
     "sched_get_priority_min sched_rr_get_interval",
     true},
    {"signals",
     "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
     "sigaltstack signalfd signalfd4 pause kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo "
     "pidfd_send_signal",
     true},
    {"time",
     "time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer "
     "setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete "
     "timerfd_create timerfd_settime timerfd_gettime adjtimex clock_adjtime",
     true},
    {"sockets",
     "socket socketpair connect bind listen accept accept4 sendto sendmsg sendmmsg recvfrom "
     "recvmsg recvmmsg shutdown getsockname getpeername getsockopt setsockopt",
     true},
    {"sysv_ipc",
     "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl", false},
    {"ptrace", "ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp", false},
    {"mqueue", "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr", false},
    {"mounts",
     "mount umount2 pivot_root chroot setns open_tree open_tree_attr move_mount fsopen fsconfig "
     "fsmount fspick mount_setattr open_by_handle_at",
     false},
    {"keyrings", "add_key request_key keyctl", false},
    {"io_uring", "io_uring_setup io_uring_enter io_uring_register", false},
    {"kernel",
     "bpf perf_event_open userfaultfd fanotify_init fanotify_mark syslog reboot swapon swapoff "
     "init_module finit_module delete_module kexec_load kexec_file_load acct quotactl sethostname "
     "setdomainname settimeofday clock_settime iopl ioperm modify_ldt vhangup",
     false},
});

struct Numbered {
  std::string_view name;
  int number;
};

// Calls that libseccomp may not know yet. Since 424, all architectures share their numbers.
constexpr auto kRecent =
    std::to_array<Numbered>({{"futex_waitv", 449},       {"set_mempolicy_home_node", 450},
                             {"cachestat", 451},         {"fchmodat2", 452},
                             {"map_shadow_stack", 453},  {"futex_wake", 454},
                             {"futex_wait", 455},        {"futex_requeue", 456},
                             {"statmount", 457},         {"listmount", 458},
                             {"lsm_get_self_attr", 459}, {"lsm_set_self_attr", 460},
                             {"lsm_list_modules", 461},  {"mseal", 462},
                             {"setxattrat", 463},        {"getxattrat", 464},
                             {"listxattrat", 465},       {"removexattrat", 466},
                             {"open_tree_attr", 467},    {"file_getattr", 468},
                             {"file_setattr", 469},      {"listns", 470},
                             {"rseq_slice_yield", 471}});

}  // namespace

std::span<const SyscallGroup> syscall_groups() {
  return kGroups;
}

const SyscallGroup* find_syscall_group(std::string_view name) {
  const auto* found = std::ranges::find(kGroups, name, &SyscallGroup::name);
  return found == kGroups.end() ? nullptr : found;
}

int syscall_number(std::string_view name) {
  const auto* recent = std::ranges::find(kRecent, name, &Numbered::name);
  if (recent != kRecent.end()) return recent->number;
  return seccomp_syscall_resolve_name(std::string(name).c_str());
}

}  // namespace sandlock::confine
