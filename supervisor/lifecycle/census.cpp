#include "supervisor/lifecycle/census.hpp"

#include <unistd.h>

#include <algorithm>

namespace sandlock::supervisor {
namespace {

// The loop may reap a process in mid-scan, and its pid pass to a stranger. So this comes after.
bool is_child_of(pid_t parent, pid_t pid) {
  const auto process = read_process(pid);
  return process && process->parent == parent;
}

std::vector<pid_t> children_by_pid(pid_t pid) {
  const auto process = read_process(pid);
  return process ? children_of(*process) : std::vector<pid_t>();
}

}  // namespace

Census::Known Census::known() const {
  const std::scoped_lock lock(mutex_);
  return known_;
}

void Census::set_init(pid_t pid) {
  const std::scoped_lock lock(mutex_);
  known_.init = pid;
}

void Census::add(Helper kind, pid_t pid) {
  const std::scoped_lock lock(mutex_);
  (kind == Helper::Keeper ? known_.keepers : known_.witnesses).insert(pid);
}

void Census::remove(Helper kind, pid_t pid) {
  const std::scoped_lock lock(mutex_);
  (kind == Helper::Keeper ? known_.keepers : known_.witnesses).erase(pid);
}

ProcessList Census::workload() const {
  const pid_t init = known().init;
  ProcessList all = descendants(init);
  if (!is_child_of(getpid(), init)) all = everything();
  const std::set<pid_t> keepers = known().keepers;
  std::erase_if(all, [&](const ProcessInfo& process) { return keepers.contains(process.pid); });
  return all;
}

ProcessList Census::kept_by(pid_t keeper) const {
  const Known now = known();
  if (!now.keepers.contains(keeper)) return {};
  ProcessList tree = descendants(keeper);
  const bool still_ours = is_child_of(now.init, keeper) && is_child_of(getpid(), now.init);
  return still_ours ? tree : ProcessList();
}

ProcessList Census::everything() const {
  return children_.all(known().witnesses);
}

bool Census::has_workload() const {
  const Known now = known();
  if (now.init < 0) return has_anything();
  return std::ranges::any_of(children_by_pid(now.init), [&](pid_t child) {
    return !now.keepers.contains(child) || !children_by_pid(child).empty();
  });
}

bool Census::has_anything() const {
  return children_.any(known().witnesses);
}

}  // namespace sandlock::supervisor
