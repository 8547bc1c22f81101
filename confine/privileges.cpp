#include "confine/privileges.hpp"

#include <sys/capability.h>
#include <sys/prctl.h>

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock::confine {
namespace {

auto own(cap_t set) {
  if (set == nullptr) fail("read the capabilities");
  return std::unique_ptr<std::remove_pointer_t<cap_t>, decltype(&cap_free)>(set, cap_free);
}

}  // namespace

bool has_capabilities() {
  return cap_compare(own(cap_get_proc()).get(), own(cap_init()).get()) != 0;
}

void drop_privileges() {
  if (has_capabilities()) {
    // Emptying the bounding set needs CAP_SETPCAP. Without it, no_new_privs is what keeps an exec
    // by root from bringing the capabilities back.
    cap_set_mode(CAP_MODE_NOPRIV);
    check(cap_set_proc(own(cap_init()).get()), "drop the capabilities");
  }
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

ProcessLimits ProcessLimits::from(const Policy& policy) {
  ProcessLimits limits;
  if (policy.max_open_files) limits.resources.emplace_back(RLIMIT_NOFILE, *policy.max_open_files);
  if (policy.max_file_size) limits.resources.emplace_back(RLIMIT_FSIZE, *policy.max_file_size);
  if (policy.no_coredump) limits.resources.emplace_back(RLIMIT_CORE, 0);
  if (policy.cpu_cores.empty()) return limits;

  cpu_set_t usable;
  check(sched_getaffinity(0, sizeof usable, &usable), "list the usable cores");
  cpu_set_t& cores = limits.cores.emplace();
  for (const std::uint64_t core : policy.cpu_cores) {
    if (!CPU_ISSET(core, &usable)) {
      throw PolicyError(cat("--cpu-cores: core ", core, " is not among the ", CPU_COUNT(&usable),
                            " that you may use; `taskset -cp $$` lists them"));
    }
    CPU_SET(core, &cores);
  }
  return limits;
}

bool ProcessLimits::apply() const {
  for (const auto& [resource, most] : resources) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) return false;
    limit.rlim_cur = limit.rlim_max = std::min(most, limit.rlim_max);
    if (setrlimit(resource, &limit) != 0) return false;
  }
  return true;
}

void ProcessLimits::pin_to_cores() const {
  if (cores) check(sched_setaffinity(0, sizeof *cores, &*cores), "keep to --cpu-cores");
}

}  // namespace sandlock::confine
