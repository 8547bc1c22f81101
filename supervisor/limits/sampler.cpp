#include "supervisor/limits/sampler.hpp"

#include <set>

namespace sandlock::supervisor {
namespace {

// The kernel's lists of children can miss one while they change.
constexpr auto kFullReadInterval = std::chrono::seconds(2);

}  // namespace

// Its ancestors are read too, since an orphan goes to one of them without its running.
void TreeSampler::reread(pid_t pid, std::vector<pid_t>& due) {
  const auto known = samples_.find(pid);
  if (known == samples_.end()) return;
  Sample& sample = known->second;
  const auto now = read_process(pid);
  due.insert(due.end(), {sample.process.parent, sample.branch, root_});
  if (!now || now->start_time != sample.process.start_time) {
    seen_cpu_.erase(pid);
    samples_.erase(known);
    return;
  }
  sample.process = *now;
  for (const pid_t child : children_of(*now)) {
    if (samples_.contains(child)) continue;
    const CpuTime cpu = cpu_time_of(child).value_or(CpuTime());
    const auto process = read_process(child);
    if (!process || !samples_.contains(process->parent)) continue;  // the pid may be a stranger's
    const pid_t branch = pid == root_ ? child : sample.branch;
    samples_[child] = {*process, branch, cpu, cpu, true};
    if (samples_.contains(branch)) seen_cpu_[branch] += cpu;
    due.push_back(child);
  }
}

bool TreeSampler::refresh() {
  if (const auto root = samples_.empty() ? read_process(root_) : std::nullopt) {
    samples_[root_] = {*root};
  }
  const auto now = std::chrono::steady_clock::now();
  const bool reads_all = has_run_since_full_read_ && now >= full_read_at_;
  std::vector<pid_t> due;
  for (auto& [pid, sample] : samples_) {
    const auto cpu = cpu_time_of(pid);
    sample.has_run = cpu != sample.cpu;
    sample.recent_cpu = std::max(cpu.value_or(sample.cpu) - sample.cpu, CpuTime());
    sample.cpu = cpu.value_or(sample.cpu);
    if (!sample.has_run && !reads_all) continue;
    due.push_back(pid);
    if (samples_.contains(sample.branch)) seen_cpu_[sample.branch] += sample.recent_cpu;
  }
  if (due.empty()) return false;
  has_run_since_full_read_ = !reads_all;
  if (reads_all) full_read_at_ = now + kFullReadInterval;
  std::set<pid_t> done;
  for (size_t next = 0; next < due.size(); ++next) {
    if (done.insert(due[next]).second) reread(due[next], due);
  }
  return true;
}

CpuTime TreeSampler::seen_cpu(pid_t branch) const {
  const auto found = seen_cpu_.find(branch);
  return found == seen_cpu_.end() ? CpuTime() : found->second;
}

// Parents are read first, so a child that is reaped meanwhile is missed, and never counted twice.
CpuTime tree_cpu_time(pid_t root) {
  CpuTime total = read_process(root).value_or(ProcessInfo()).reaped_cpu;
  for (const ProcessInfo& member : descendants(root)) {
    total += member.reaped_cpu + cpu_time_of(member.pid).value_or(CpuTime());
  }
  return total;
}

}  // namespace sandlock::supervisor
