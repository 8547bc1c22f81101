// container COMMAND...: runs a command under the limits of a default container.
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <initializer_list>

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  // Only root holds these, and only root can drop them.
  for (const int capability : {CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_SYS_RESOURCE, CAP_SYS_NICE,
                               CAP_NET_ADMIN, CAP_DAC_READ_SEARCH}) {
    prctl(PR_CAPBSET_DROP, capability);
  }
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  int failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
  for (const char* name : {"unshare", "setns", "mount", "umount2", "pivot_root", "open_tree",
                           "move_mount", "fsopen", "mount_setattr", "pidfd_getfd", "kcmp", "bpf",
                           "keyctl", "perf_event_open", "userfaultfd", "io_uring_setup"}) {
    failed |=
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(name), 0);
  }
  for (const scmp_datum_t flag : {CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET,
                                  CLONE_NEWIPC, CLONE_NEWUTS, CLONE_NEWCGROUP}) {
    const scmp_arg_cmp is_set{0, SCMP_CMP_MASKED_EQ, flag, flag};
    failed |= seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1, &is_set);
  }
  if (failed == 0 && seccomp_load(filter) == 0) execvp(argv[1], argv + 1);
  std::perror("container");
  return 99;
}
