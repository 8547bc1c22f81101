#include "broker/core/context.hpp"

namespace sandlock::broker {

std::optional<ProcessInfo> find_inside(const Context& context, pid_t pid) {
  // An ancestor can exit in mid-walk, which gives the process a new parent.
  for (;;) {
    const auto process = read_process(pid);
    if (!process) throw CallError{ESRCH};
    auto at = process;
    while (at && at->pid != context.init.pid && at->parent > 1) at = read_process(at->parent);
    if (at && at->pid == context.init.pid) return process;
    if (at || read_process(pid).value_or(*process).parent == process->parent) return std::nullopt;
  }
}

}  // namespace sandlock::broker
