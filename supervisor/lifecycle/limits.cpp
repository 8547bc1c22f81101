#include "supervisor/lifecycle/limits.hpp"

#include <linux/openat2.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/units.hpp"
#include "supervisor/lifecycle/sandbox.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/loop/log.hpp"

namespace sandlock::supervisor {

void Limits::begin(const std::vector<std::string>& folders) {
  const Policy& policy = sandbox_.policy();
  for (const std::string& folder : folders)
    stores_.add_folder(open_path(folder, O_PATH | O_DIRECTORY));
  stores_.add_segments(sandbox_.init().take_segments());
  if (const int root = sandbox_.init().root(); root >= 0) {
    for (const confine::Mount& mount : sandbox_.plan().view.mounts) {
      if (mount.kind != confine::Mount::Kind::Memory || mount.read_only) continue;
      stores_.add_own_tmpfs(open_resolved(root, mount.path, O_PATH, RESOLVE_IN_ROOT));
    }
  }
  if (policy.max_memory || policy.max_processes || policy.max_cpu) join_cgroup();
  if ((policy.max_memory && !is_kept_by_kernel("memory")) || stops_processes() ||
      policy.max_processes || policy.max_disk) {
    meter();
  }
}

void Limits::join_cgroup() try {
  std::vector<std::string> writable = sandbox_.policy().fs_writable;
  for (const std::string& text : sandbox_.policy().fs_mount) {
    if (const MountRequest mount = parse_mount(text); !mount.read_only)
      writable.push_back(mount.host);
  }
  const bool can_write = std::ranges::any_of(writable, reaches_cgroups);
  if (auto delegation = can_write ? std::nullopt : Cgroup::find_delegation()) {
    cgroup_.emplace(std::move(*delegation), sandbox_.policy());
  }
} catch (const SandboxError& error) {
  log("the limits are polled: ", error.what());
}

bool Limits::is_kept_by_kernel(std::string_view controller) const {
  return cgroup_ && cgroup_->has(controller);
}

bool Limits::stops_processes() const {
  return sandbox_.policy().max_cpu && !is_kept_by_kernel("cpu");
}

Meter& Limits::meter() try {
  if (meter_) return *meter_;
  const Policy& policy = sandbox_.policy();
  Policy polled{.max_processes = policy.max_processes, .max_disk = policy.max_disk};
  if (!is_kept_by_kernel("memory")) polled.max_memory = policy.max_memory;
  if (stops_processes()) polled.max_cpu = policy.max_cpu;
  Loop& loop = sandbox_.loop();
  return meter_.emplace(
      std::move(polled), sandbox_.init().pid(), stores_,
      Meter::Hooks{
          [&census = sandbox_.census()] { return census.keepers(); },
          [this, &loop](const Breach& breach) { loop.post([this, breach] { on_breach(breach); }); },
          [this, &loop](bool holds) { loop.post([this, holds] { holds ? hold() : release(); }); },
          [this, &loop](const std::string& why) {
            loop.post([this, why] {
              sandbox_.end(ExitReason::Killed, std::chrono::milliseconds(0),
                           "cannot keep the limits: " + why);
            });
          }});
} catch (const std::system_error& error) {
  fail("start the thread that keeps the limits", error.code().value());
}

void Limits::admit(const Command& command) {
  if (cgroup_) cgroup_->admit(command.first_pid());
  if (const auto most = command.max_cpu_time()) meter().limit_cpu_time(command.keeper(), *most);
}

bool Limits::was_killed_for_memory(const Command& command) const {
  return cgroup_ && cgroup_->was_killed_for_memory(command.first_pid());
}

void Limits::forget(const Command& command) const {
  if (cgroup_) cgroup_->forget(command.first_pid());
}

std::string Limits::explain(ExitReason reason, const Command* command) const {
  const Policy& policy = sandbox_.policy();
  if (reason == ExitReason::CpuTime) {
    const auto most = command != nullptr ? command->max_cpu_time() : std::nullopt;
    return "the command went over --max-cpu-time" + (most ? ' ' + format_duration(*most) : "");
  }
  const std::string start = "the sandbox went over ";
  if (reason == ExitReason::Disk)
    return cat(start, "--max-disk ", format_size(policy.max_disk.value_or(0)));
  if (reason == ExitReason::Processes) {
    const std::uint64_t most = policy.max_processes.value_or(0);
    return cat(start, "--max-processes ", most, ", or its ", most_threads(most), " threads");
  }
  const std::uint64_t most = policy.max_memory.value_or(0);
  return cat(start, "--max-memory ", format_size(most), missing_unit_hint(most));
}

void Limits::on_breach(const Breach& breach) {
  peak_ = std::max(peak_, breach.memory_bytes);
  constexpr std::chrono::milliseconds kAtOnce{0};
  if (breach.scope == Breach::Scope::Sandbox)
    return sandbox_.end(breach.reason, kAtOnce, explain(breach.reason, nullptr));
  Command* culprit = sandbox_.kept_by(breach.branch);
  if (breach.scope == Breach::Scope::MainCommand) {
    // The meter has taken a keeper for part of it, before we had heard of that.
    if (culprit != nullptr || sandbox_.main() == nullptr || sandbox_.main()->keeper() != 0) {
      if (meter_) meter_->reconsider();
      return;
    }
    culprit = sandbox_.main();
  }
  if (culprit == nullptr) return;  // it has ended meanwhile
  culprit->terminate(breach.reason, kAtOnce);
  // Listing a large tree takes long enough for these to do harm.
  for (const ProcessInfo& process : breach.busiest) signal_process(process, SIGKILL);
}

bool Limits::check_disk_at_end(Outcome& outcome) const {
  const auto most = sandbox_.policy().max_disk;
  if (!most || stores_.in_folders(Stores::Walk::Insistent).disk <= *most) return false;
  const Outcome ended = describe_end(SIGKILL, ExitReason::Disk);
  outcome.reason = ended.reason;
  outcome.status = ended.status;
  outcome.exit_code = ended.exit_code;
  outcome.error = explain(ExitReason::Disk, nullptr);
  return true;
}

void Limits::hold() {
  if (sandbox_.ending() || sandbox_.paused()) return;
  if (!held_) held_ = std::make_shared<ProcessList>();
  sandbox_.worker().run([held = held_, list = sandbox_.lister()] {
    for (const ProcessInfo& process : freeze(list)) {
      if (std::ranges::count(*held, process.pid, &ProcessInfo::pid) == 0) held->push_back(process);
    }
  });
}

void Limits::release() {
  if (held_) sandbox_.worker().run([held = std::exchange(held_, nullptr)] { thaw(*held); });
}

}  // namespace sandlock::supervisor
