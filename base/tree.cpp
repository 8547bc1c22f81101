#include "base/tree.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <ranges>
#include <set>
#include <thread>

#include "base/text.hpp"

namespace sandlock {
namespace {

constexpr int kFreezeRounds = 16;

using Family = std::multimap<pid_t, pid_t>;

// For kernels built without /proc/PID/task/TID/children.
std::optional<Family> scan_if_needed() {
  static const bool listed = access("/proc/thread-self/children", F_OK) == 0;
  if (listed) return std::nullopt;
  Family family;
  for (const pid_t pid : numbered_entries(open_proc("."))) {
    if (const auto process = read_process(pid)) family.emplace(process->parent, pid);
  }
  return family;
}

std::vector<pid_t> children(const ProcessInfo& process, const std::optional<Family>& family) {
  std::vector<pid_t> found;
  if (family) {
    const auto [first, last] = family->equal_range(process.pid);
    for (auto at = first; at != last; ++at) found.push_back(at->second);
    return found;
  }
  const std::string tasks = cat(process.pid, "/task");
  for (const pid_t thread :
       process.threads > 1 ? numbered_entries(open_proc(tasks)) : std::vector{process.pid}) {
    const Fd list = open_proc(cat(tasks, '/', thread, "/children"));
    const std::string text = read_all(list.get()).value_or("");
    for (const std::string_view word : words(text)) {
      if (const auto pid = to_number<pid_t>(word)) found.push_back(*pid);
    }
  }
  return found;
}

// A group signal is atomic against fork, so it catches a process that hops from pid to pid. Only
// groups in sessions that the tree made are sure to hold nothing else.
void signal_own_groups(const ProcessList& members, int signal) {
  const pid_t our_session = getsid(0);
  std::set<pid_t> groups;
  for (const ProcessInfo& member : members | std::views::reverse) {
    if (member.session != our_session && member.group > 1 && groups.insert(member.group).second) {
      kill(-member.group, signal);
    }
  }
}

void await_stop(pid_t pid, std::chrono::steady_clock::time_point deadline,
                std::string_view busy_states = "RS") {
  while (std::chrono::steady_clock::now() < deadline) {
    const auto process = read_process(pid);
    if (!process || busy_states.find(process->state) == std::string_view::npos) return;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace

std::vector<pid_t> children_of(const ProcessInfo& process) {
  return children(process, scan_if_needed());
}

ProcessList descendants(pid_t root, const std::function<bool(const ProcessInfo&)>& skip) {
  const auto top = read_process(root);
  if (!top) return {};
  const auto family = scan_if_needed();
  ProcessList found{*top};
  std::set<pid_t> known{root};
  for (size_t next = 0; next < found.size(); ++next) {
    if (!found[next].alive()) continue;
    for (const pid_t pid : children(found[next], family)) {
      // The parent is checked again, in case the pid has passed to a stranger.
      const auto child = read_process(pid);
      if (!child || !known.contains(child->parent) || (skip && skip(*child))) continue;
      if (known.insert(pid).second) found.push_back(*child);
    }
  }
  found.erase(found.begin());
  return found;
}

ProcessList freeze(const Lister& list) {
  ProcessList frozen;
  std::set<pid_t> seen;
  std::map<pid_t, pid_t> stopping;  // and their groups
  const auto patience = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  for (int round = 0; round < kFreezeRounds; ++round) {
    const ProcessList members = list();
    const size_t before = seen.size();
    for (const ProcessInfo& member : members) {
      if (!seen.insert(member.pid).second || !member.alive()) continue;
      // A shell that is still running would see its job stop, and take the terminal from it.
      if (const auto parent = stopping.find(member.parent);
          parent != stopping.end() && parent->second != member.group) {
        await_stop(parent->first, patience);
        stopping.erase(parent);
      }
      // After the first round, one that is stopped was stopped along with its group.
      if ((round > 0 || !member.stopped()) && signal_process(member, SIGSTOP)) {
        frozen.push_back(member);
        stopping[member.pid] = member.group;
      }
    }
    if (seen.size() == before) break;
    if (round + 1 < kFreezeRounds) signal_own_groups(members, SIGSTOP);
  }
  return frozen;
}

void await_standstill(const ProcessList& members) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (const ProcessInfo& member : members) {
    for (const pid_t thread : numbered_entries(cat("/proc/", member.pid, "/task"))) {
      await_stop(thread, deadline, "RSD");
    }
  }
}

void thaw(const ProcessList& frozen) {
  // Children first, so that a shell does not find its jobs stopped.
  for (const ProcessInfo& member : frozen | std::views::reverse) signal_process(member, SIGCONT);
}

void signal_tree(const Lister& list, int signal, bool wake) {
  // The SIGCONT of a thaw would discard these.
  const bool fragile = signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
  const ProcessList frozen = fragile ? ProcessList{} : freeze(list);
  const ProcessList members = list();
  for (const ProcessInfo& member : members) signal_process(member, signal);
  if (signal != SIGSTOP) thaw(wake ? members : frozen);
}

void kill_round(const ProcessList& members) {
  signal_own_groups(members, SIGKILL);
  for (const ProcessInfo& member : members | std::views::reverse) {
    if (member.alive()) signal_process(member, SIGKILL);
  }
}

bool has_children(int flags) {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | flags) == 0;
}

}  // namespace sandlock
