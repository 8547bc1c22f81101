// ThreadSanitizer's vfork is a plain fork, but init reports an exec when its vfork returns. This
// one shares no memory either, and does wait.
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

extern "C" pid_t vfork() noexcept {
  return static_cast<pid_t>(syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0));
}
