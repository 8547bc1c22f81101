// Finding, stopping and ending every descendant of a subreaper.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/process.hpp"

namespace sandlock {

using ProcessList = std::vector<ProcessInfo>;
// Lists a tree as it is now.
using Lister = std::function<ProcessList()>;

std::vector<pid_t> children_of(const ProcessInfo& process);
// Parents come before their children; zombies are included and `root` is not. A process that
// `skip` picks is left out with all below it. A tree that changes meanwhile may be listed in part.
ProcessList descendants(pid_t root, const std::function<bool(const ProcessInfo&)>& skip = {});

// Stops the tree, so that it cannot fork its way out of a signal. Returns those that were running.
ProcessList freeze(const Lister& list);
// Waits, for a second at most, until no thread of these is still inside a system call.
void await_standstill(const ProcessList& members);
void thaw(const ProcessList& frozen);
// Sends `signal` to each process once. One that was stopped stays stopped unless `wake`.
void signal_tree(const Lister& list, int signal, bool wake);
// One round of SIGKILL; repeat it until the tree is empty.
void kill_round(const ProcessList& members);

// Whether this process has any child that waitpid(-1) would see, dead or alive. `flags` are for
// that.
bool has_children(int flags = 0);

}  // namespace sandlock
