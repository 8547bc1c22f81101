#include "supervisor/limits/footprint.hpp"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"

namespace sandlock::supervisor {
namespace {

// Between vfork and exec, a child shows all of its parent's memory as its own.
bool borrows_memory(const ProcessInfo& process) {
  return syscall(SYS_kcmp, process.pid, process.parent, KCMP_VM, 0, 0) == 0;
}

std::optional<std::string> read_memory_file(const ProcessInfo& process, std::string_view name) {
  if (borrows_memory(process)) return "";
  return read_file(cat(live_task_folder(process), '/', name));
}

std::uint64_t bytes_in(std::string_view text, std::string_view keys) {
  std::uint64_t total = 0;
  for (const std::string_view key : words(keys)) {
    total += to_number<std::uint64_t>(proc_field(text, key)).value_or(0) * 1024;
  }
  return total;
}

}  // namespace

std::string live_task_folder(const ProcessInfo& process) {
  const std::string tasks = cat("/proc/", process.pid, "/task");
  const std::vector<int> threads =
      process.state == 'Z' ? numbered_entries(tasks) : std::vector<int>();
  return cat(tasks, '/', threads.empty() ? process.pid : threads.back());
}

Footprint resident_footprint(const ProcessInfo& process) {
  const std::string text = read_memory_file(process, "status").value_or("");
  return {bytes_in(text, "RssAnon RssShmem VmSwap"), bytes_in(text, "RssShmem")};
}

Footprint proportional_footprint(const ProcessInfo& process) {
  const auto text = read_memory_file(process, "smaps_rollup");
  if (!text) return resident_footprint(process);
  const std::uint64_t total = bytes_in(*text, "Pss_Anon Pss_Shmem SwapPss");
  // Pages of a mapped file can be private and dirty too.
  const std::uint64_t dirty = bytes_in(*text, "Private_Dirty");
  const std::uint64_t exclusive = dirty - std::min(dirty, bytes_in(*text, "Pss_File"));
  return {total, bytes_in(*text, "Pss_Shmem"), std::min(total, exclusive)};
}

}  // namespace sandlock::supervisor
