#include "supervisor/limits/meter.hpp"

#include <algorithm>
#include <ctime>
#include <ranges>
#include <utility>

#include "base/signals.hpp"

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

constexpr CpuTime kUsualInterval = 10ms;
constexpr CpuTime kLongestInterval = 50ms;
constexpr std::uint64_t kBytesPerMillisecond = 4U << 20U;  // that one core can touch
constexpr std::uint64_t kThreadSize = 32U << 10U;          // in the kernel
// Room for the command that deletes what an earlier one has left.
constexpr std::uint64_t kRoomToClearUp = 32U << 20U;
constexpr std::uint64_t kDiskToClearUp = 64U << 10U;

std::int64_t core_count() {
  static const unsigned count = std::max(std::thread::hardware_concurrency(), 1U);
  return count;
}

CpuTime cpu_time_of_thread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + CpuTime(time.tv_nsec);
}

std::uint64_t sum_of(const std::map<pid_t, std::uint64_t>& parts) {
  std::uint64_t sum = 0;
  for (const auto& [command, part] : parts) sum += part;
  return sum;
}

}  // namespace

std::uint64_t most_threads(std::uint64_t max_processes) {
  constexpr std::uint64_t kForAny = 1024;
  constexpr std::uint64_t kForEach = 16;
  return kForAny + kForEach * max_processes;
}

Meter::Meter(Policy limits, pid_t init, const Stores& stores, Hooks hooks)
    : limits_(std::move(limits)),
      init_(init),
      hooks_(std::move(hooks)),
      sampler_(init),
      holdings_(stores, limits_.max_disk ? Stores::Walk::Insistent : Stores::Walk::InMemory),
      memory_left_(limits_.max_memory.value_or(0), kRoomToClearUp),
      disk_left_(limits_.max_disk.value_or(0), kDiskToClearUp),
      thread_(std::bind_front(&Meter::run, this)) {}

void Meter::limit_cpu_time(pid_t keeper, CpuTime most) {
  const std::lock_guard lock(mutex_);
  cpu_limits_[keeper] = most;
}

void Meter::run(const std::stop_token& stop) try {
  mask_all_signals(true);
  for (interval_ = kUsualInterval; !stop.stop_requested(); poll()) {
    std::unique_lock lock(mutex_);
    if (rest_.wait_for(lock, stop, interval_, [&] { return stop.stop_requested(); })) return;
  }
} catch (const std::exception& error) {
  hooks_.on_failure(error.what());
}

void Meter::poll() {
  const CpuTime cpu_before = cpu_time_of_thread();
  const bool has_run = sampler_.refresh();
  if (limits_.max_cpu) throttle(has_run);
  const bool reconsiders = must_reconsider_.exchange(false);
  if (reconsiders) doomed_.erase(0);
  if (!has_run && !reconsiders && !is_settling() && !memory_.is_counting() &&
      !(watches_files() && holdings_.is_behind())) {
    // A large tree that sleeps takes a fiftieth of a core.
    const CpuTime restful = std::min((cpu_time_of_thread() - cpu_before) * 50, kLongestInterval);
    interval_ = std::max({interval_, restful, kUsualInterval});
    return;
  }
  interval_ = limits_.max_processes || limits_.max_disk || limits_.max_cpu ? kUsualInterval
                                                                           : kLongestInterval;
  take_roll();
  check_processes();
  check_cpu_time();
  if (watches_files()) {
    follow_holdings(has_run);
    check_memory();
    check_disk();
  }
  // A large tree that is busy takes a quarter of one.
  interval_ =
      std::max(interval_, std::min((cpu_time_of_thread() - cpu_before) * 3, kLongestInterval * 5));
  if (const auto due_in = memory_.due_in())
    interval_ = std::clamp<CpuTime>(*due_in, 1ms, interval_);
}

pid_t Meter::command_of(const Sample& member) const {
  return keepers_.contains(member.branch) ? member.branch : 0;
}

void Meter::take_roll() {
  // A keeper stays one until it is gone, which is after it has said goodbye.
  keepers_.merge(hooks_.keepers());
  const auto is_gone = [&](pid_t pid) { return pid != 0 && !sampler_.samples().contains(pid); };
  for (const pid_t keeper : keepers_) {
    if (is_gone(keeper)) authors_.forget(keeper);
  }
  std::erase_if(keepers_, is_gone);
  std::erase_if(doomed_, is_gone);
  members_.clear();
  for (const auto& [pid, sample] : sampler_.samples()) {
    const bool is_ours = pid == init_ || keepers_.contains(pid);
    if (!is_ours && sample.process.alive() && !doomed_.contains(command_of(sample))) {
      members_.push_back(&sample);
    }
  }
}

Meter::Blame Meter::tally(const std::function<std::uint64_t(const Sample&)>& weigh) const {
  Blame blame;
  for (const Sample* member : members_) blame[command_of(*member)] += weigh(*member);
  return blame;
}

void Meter::report(ExitReason reason, const Blame& blame, std::uint64_t memory_bytes) {
  if (blame.empty()) return;
  // A tie spares the main command.
  const auto newest_first = blame | std::views::reverse;
  const pid_t culprit =
      std::ranges::max_element(newest_first, {}, &Blame::value_type::second)->first;
  using enum Breach::Scope;
  Breach breach{reason, culprit != 0 ? KeptCommand : MainCommand, culprit, {}, memory_bytes};
  constexpr size_t kMostBusiest = 8;
  for (const Sample* member : members_) {
    if (command_of(*member) != culprit) continue;
    breach.branch = member->branch;  // the newest, which may yet prove to be a keeper
    if (member->recent_cpu > 1ms && breach.busiest.size() < kMostBusiest) {
      breach.busiest.push_back(member->process);
    }
  }
  doomed_.insert(culprit);
  take_roll();
  hooks_.on_breach(std::move(breach));
}

void Meter::check_processes() {
  if (!limits_.max_processes) return;
  // A refresh takes time, so it can see more processes than were ever alive together.
  const auto is_still_alive = [](const Sample& member) {
    const auto now = read_process(member.process.pid);
    return now && now->alive() ? 1U : 0U;
  };
  if (members_.size() > *limits_.max_processes) {
    const Blame alive = tally(is_still_alive);
    if (sum_of(alive) > *limits_.max_processes) return report(ExitReason::Processes, alive);
  }
  const Blame threads = tally([](const Sample& member) { return member.process.threads; });
  if (sum_of(threads) > most_threads(*limits_.max_processes))
    report(ExitReason::Processes, threads);
}

void Meter::check_cpu_time() {
  std::unique_lock lock(mutex_);
  const auto limits = cpu_limits_;
  lock.unlock();
  if (limits.empty()) return;
  std::map<pid_t, CpuTime> used;
  for (const auto& [pid, sample] : sampler_.samples()) {
    used[sample.branch] +=
        sample.process.reaped_cpu + (pid == sample.branch ? CpuTime() : sample.cpu);
  }
  for (const auto& [keeper, most] : limits) {
    if (!keepers_.contains(keeper) && !hooks_.keepers().contains(keeper)) {
      const std::lock_guard again(mutex_);
      cpu_limits_.erase(keeper);
    }
    if (!keepers_.contains(keeper) || doomed_.contains(keeper)) continue;
    const CpuTime seen = sampler_.seen_cpu(keeper);
    const CpuTime left = most - std::max(used[keeper], seen);
    interval_ = std::clamp(left / core_count(), std::min<CpuTime>(2ms, interval_), interval_);
    // A child that was reaped in mid-refresh is in that sum twice.
    if (left <= 0s && std::max(tree_cpu_time(keeper), seen) >= most)
      report(ExitReason::CpuTime, {{keeper, 1}});
  }
}

void Meter::follow_holdings(bool has_run) {
  held_ = holdings_.read(members_, has_run || is_settling());
  authors_.follow(members_, std::bind_front(&Meter::command_of, this), held_);
}

void Meter::check_memory() {
  if (!limits_.max_memory) return;
  const std::uint64_t files = held_.named.memory;
  const std::uint64_t threads =
      kThreadSize * sum_of(tally([](const Sample& one) { return one.process.threads; }));
  // Until it is known what was left, files do not count.
  const std::uint64_t allowed =
      memory_left_.is_settling() ? *limits_.max_memory + files : memory_left_.limit();
  const std::uint64_t limit = allowed - std::min(allowed, threads);
  const auto [bytes, is_over] = memory_.read(members_, held_.all.memory, limit);
  memory_left_.follow(bytes + threads, files, held_.as_of, !doomed_.empty());
  const std::uint64_t headroom = std::min(limit - std::min(limit, bytes), kUncountable);
  const CpuTime to_fill = std::chrono::milliseconds(headroom / kBytesPerMillisecond / core_count());
  interval_ = std::min(interval_, std::clamp(to_fill, kUsualInterval, kLongestInterval));
  if (memory_left_.is_hopeless(files))
    return hooks_.on_breach({ExitReason::Memory, Breach::Scope::Sandbox});
  if (!is_over) return;

  Blame blame = tally([this](const Sample& member) {
    return memory_.share_of(member.process.pid) + kThreadSize * member.process.threads;
  });
  for (auto& [command, share] : blame) share += authors_.written_by(command).memory;
  // What tipped it over was written by a command that has ended by itself.
  if (bytes - std::min(bytes, authors_.unclaimed().memory) <= limit) blame.clear();
  if (files > kRoomToClearUp / 4) memory_left_.begin_settling();
  report(ExitReason::Memory, blame, bytes);
}

void Meter::check_disk() {
  if (!limits_.max_disk) return;
  const std::uint64_t files = held_.named.disk;
  if (files >= kUncountable || disk_left_.is_hopeless(files))
    return hooks_.on_breach({ExitReason::Disk, Breach::Scope::Sandbox});
  const bool was_settling = disk_left_.is_settling();
  disk_left_.follow(held_.all.disk, files, held_.as_of, !doomed_.empty());
  if (was_settling || held_.all.disk <= disk_left_.limit()) return;
  Blame blame = tally([](const Sample&) { return 0; });
  for (auto& [command, share] : blame) share = authors_.written_by(command).disk;
  // The one that wrote it may have ended by itself.
  const auto author = authors_.latest();
  if (!author || !blame.contains(*author)) blame.clear();
  disk_left_.begin_settling();
  report(ExitReason::Disk, blame);
}

void Meter::throttle(bool has_run) {
  const auto percent = static_cast<std::int64_t>(limits_.max_cpu.value_or(100));
  CpuTime total{};
  CpuTime recent{};
  for (const auto& [pid, sample] : sampler_.samples()) {
    total += sample.cpu + sample.process.reaped_cpu;
    recent += sample.recent_cpu;
  }
  // The total falls when a child goes that nobody waits for, and rises in steps as they are reaped.
  const CpuTime spent = std::max(total - spent_, recent);
  spent_ += spent;
  const Time now = std::chrono::steady_clock::now();
  const CpuTime burst = std::max<CpuTime>(50ms * percent / 100, 5ms);
  debt_ =
      std::clamp<CpuTime>(debt_ + spent - (now - std::exchange(throttled_at_, now)) * percent / 100,
                          -burst, burst * 40);
  const bool must_hold = debt_ > (is_holding_ ? 0ms : burst);
  // One that runs although it is held has been woken, or was new.
  if (must_hold != is_holding_ || (must_hold && has_run && recent > 2ms)) hooks_.on_hold(must_hold);
  is_holding_ = must_hold;
}

}  // namespace sandlock::supervisor
