#include "supervisor/lifecycle/children.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock::supervisor {
namespace {

// A renderer is the child of a worker's thread, which waits for it. Orphans come to the first
// thread.
constexpr int kLoopsOwn = __WNOTHREAD;

int seccomp_filters(pid_t pid) {
  const std::string status = read_file(cat("/proc/", pid, "/status")).value_or("");
  return to_number<int>(proc_field(status, "Seccomp_filters")).value_or(0);
}

}  // namespace

Children::Children() : inherited_(has_children()) {
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
  if (access("/proc/self/stat", F_OK) != 0)
    fail("read /proc, where a sandbox's processes are found");
}

bool Children::is_foreign(const ProcessInfo& child) const {
  // No process of the sandbox can shed its filter.
  return inherited_ && child.parent == getpid() &&
         seccomp_filters(child.pid) <= seccomp_filters(getpid());
}

ProcessList Children::all(const std::set<pid_t>& helpers) const {
  return descendants(getpid(), [&](const ProcessInfo& process) {
    return helpers.contains(process.pid) || is_foreign(process);
  });
}

bool Children::any(const std::set<pid_t>& helpers) const {
  return has_children(kLoopsOwn) && (!inherited_ || !all(helpers).empty());
}

void Children::reap(const std::function<void(pid_t, int)>& on_change) {
  for (;;) {
    int status = 0;
    rusage usage{};
    const pid_t pid = wait4(-1, &status, WNOHANG | WUNTRACED | kLoopsOwn, &usage);
    if (pid <= 0) return;
    if (!WIFSTOPPED(status)) {
      cpu_us_ += cpu_microseconds(usage);
      peak_ = std::max(peak_, peak_bytes(usage));
    }
    on_change(pid, status);
  }
}

}  // namespace sandlock::supervisor
