#include "supervisor/lifecycle/limits.hpp"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "policy/units.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr auto kInterval = 10ms;
constexpr auto kLongestInterval = 250ms;

// The sum of some fields, in kB, of one of a process's files. Nothing if it cannot be read.
std::optional<std::uint64_t> read_bytes(const ProcessInfo& process, std::string_view file,
                                        std::string_view keys) {
  // Once its leader has exited, a process's memory shows only under its other threads.
  const std::string tasks = cat("/proc/", process.pid, "/task");
  const std::vector<int> threads =
      process.state == 'Z' ? numbered_entries(tasks) : std::vector{process.pid};
  const auto text =
      threads.empty() ? std::nullopt : read_file(cat(tasks, '/', threads.back(), '/', file));
  if (!text) return std::nullopt;
  std::uint64_t total = 0;
  for (const std::string_view key : words(keys)) {
    total += to_number<std::uint64_t>(proc_field(*text, key)).value_or(0) * 1024;
  }
  return total;
}

// Between vfork and exec, a child shows all of its parent's memory as its own.
bool borrows_memory(const ProcessInfo& process) {
  return syscall(SYS_kcmp, process.pid, process.parent, KCMP_VM, 0, 0) == 0;
}

std::uint64_t resident(const ProcessInfo& process) {
  return read_bytes(process, "status", "RssAnon RssShmem VmSwap").value_or(0);
}

// Pages that forked processes share count once. This walks page tables, so it is slow.
std::uint64_t proportional(const ProcessInfo& process) {
  const auto share = read_bytes(process, "smaps_rollup", "Pss_Anon Pss_Shmem SwapPss");
  return share ? *share : resident(process);
}

// 0 where a quick count shows that it is within the limit.
std::uint64_t memory_in_use(const ProcessList& members, std::uint64_t limit) {
  const auto total = [&](std::uint64_t (*measure)(const ProcessInfo&)) {
    std::uint64_t sum = 0;
    for (const ProcessInfo& member : members) sum += borrows_memory(member) ? 0 : measure(member);
    return sum;
  };
  if (total(resident) <= limit) return 0;
  // Twice, since a fork or an exec in mid-count can show the same pages in two processes.
  const std::uint64_t used = total(proportional);
  return used > limit ? std::min(used, total(proportional)) : used;
}

bool is_too_many(const ProcessList& members, std::uint64_t limit) {
  // The walk takes time, so it can see more processes than were ever alive together.
  const auto still_alive = [](const ProcessInfo& member) {
    const auto now = read_process(member.pid);
    return now && now->alive();
  };
  return members.size() > limit &&
         std::cmp_greater(std::ranges::count_if(members, still_alive), limit);
}

struct Usage {
  bool too_many = false;
  std::uint64_t memory = 0;
};

Usage measure_usage(const Policy& policy, ProcessList members) {
  std::erase_if(members, [](const ProcessInfo& member) { return !member.alive(); });
  if (policy.max_processes && is_too_many(members, *policy.max_processes))
    return {.too_many = true};
  return {.memory = policy.max_memory ? memory_in_use(members, *policy.max_memory) : 0};
}

}  // namespace

LimitWatch::LimitWatch(Loop& loop, Sandbox& sandbox)
    : sandbox_(sandbox), timer_(loop), worker_(loop) {
  if (sandbox.policy().max_memory || sandbox.policy().max_processes) {
    timer_.start(kInterval, [this] { poll(); });
  }
}

void LimitWatch::poll() {
  if (sandbox_.is_over()) return;
  const Policy& policy = sandbox_.policy();
  const auto judge = [this, &policy, began = Clock::now()](const Usage& usage) {
    peak_ = std::max(peak_, usage.memory);
    if (usage.too_many) {
      sandbox_.end(ExitReason::Processes, 0ms,
                   cat("the sandbox went over --max-processes ", *policy.max_processes));
    } else if (usage.memory > policy.max_memory.value_or(UINT64_MAX)) {
      sandbox_.end(ExitReason::Memory, 0ms,
                   cat("the sandbox went over --max-memory ", format_size(*policy.max_memory),
                       missing_unit_hint(*policy.max_memory)));
    } else {
      // A large tree is polled less often, so that watching it takes a bounded share of a core.
      timer_.start(
          std::clamp<Clock::duration>((Clock::now() - began) * 10, kInterval, kLongestInterval),
          [this] { poll(); });
    }
  };
  worker_.compute([&policy, list = sandbox_.lister()] { return measure_usage(policy, list()); },
                  judge);
}

}  // namespace sandlock::supervisor
