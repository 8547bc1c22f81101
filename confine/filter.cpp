#include "confine/filter.hpp"

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/uapi.hpp"

namespace sandlock::confine {
namespace {

int install(const Filter& filter, unsigned flags) {
  const sock_fprog program{static_cast<unsigned short>(filter.size()),
                           const_cast<sock_filter*>(filter.data())};
  // Without SPEC_ALLOW, older kernels slow the whole workload with a speculation barrier.
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                  flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program));
}

}  // namespace

Filter make_filter(const FilterShape& shape) {
  if (shape.allowed.empty()) {
    for (const PrecompiledFilter& known : precompiled_filters()) {
      if (known.traits != shape.traits) continue;
      const auto code = precompiled_code().subspan(known.first, known.size);
      return {code.begin(), code.end()};
    }
  }
  return compile_filter(shape);
}

Fd install_brokered_filter(const Filter& filter) {
  // Once the broker has a call, only a fatal signal interrupts it, so nothing is done twice.
  int listener =
      install(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
  if (listener < 0 && errno == EINVAL) listener = install(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
  if (listener < 0 && errno == EBUSY) {
    throw PolicyError("another seccomp listener watches this process; add --no-supervisor");
  }
  return Fd(check(listener, "install the seccomp filter"));
}

bool install_on_thread(const Filter& filter) {
  return install(filter, 0) == 0;
}

void install_plain_filter(const Filter& filter) {
  check(install(filter, SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH),
        "install the seccomp filter");
}

}  // namespace sandlock::confine
