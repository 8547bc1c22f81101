#include "broker/files/proc.hpp"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::broker {
namespace {

bool is_on_proc(const Found& found) {
  struct statfs system{};
  return found.file && major(found.info.st_dev) == 0 && fstatfs(found.file.get(), &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

// The last number on a line of the status is the one in the innermost namespace.
std::string innermost_id(const std::string& status, std::string_view key) {
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with(key)) return std::string(words(line).back());
  }
  throw CallError{ESRCH};
}

}  // namespace

ProcOwner proc_owner(const Context& context, const Call& call, const Found& found) {
  if (!is_on_proc(found)) return ProcOwner::Nobody;
  if (!is_within(found.path, "/proc")) throw CallError{EACCES};
  const auto names = split(found.path, '/');
  const auto pid = names.size() > 2 ? to_number<pid_t>(names[2]) : std::nullopt;
  if (!pid) return ProcOwner::Nobody;
  if (call.source().own_pids) {
    const std::string status =
        read_file(cat("proc/", *pid, "/status"), context.init.root.get()).value_or("");
    return proc_field(status, "Tgid") == "1" ? ProcOwner::Sandlock : ProcOwner::Workload;
  }
  if (*pid == call.thread()) return ProcOwner::Workload;
  const auto is_thread_of = [&](pid_t process) {
    return access(cat("/proc/", process, "/task/", *pid).c_str(), F_OK) == 0;
  };
  if (is_thread_of(getpid()) || is_thread_of(context.init.pid)) return ProcOwner::Sandlock;
  try {
    return find_inside(context, *pid) ? ProcOwner::Workload : ProcOwner::Stranger;
  } catch (const CallError&) {
    throw CallError{ENOENT};
  }
}

bool is_public_proc_file(const std::string& path) {
  const std::string name = last_name(path);
  return to_number<pid_t>(name).has_value()
             ? path.find("/fd") == std::string::npos
             : std::ranges::count(words("cgroup cmdline comm stat statm status task"), name) > 0;
}

std::optional<std::string> own_proc_target(const Call& call, const std::string& path) {
  if (path != "/proc/self" && path != "/proc/thread-self") return std::nullopt;
  const std::string status = call.status();
  const bool inner = call.source().own_pids;
  std::string process = innermost_id(status, inner ? "NStgid:" : "Tgid:");
  if (path == "/proc/self") return process;
  return cat(process, "/task/", innermost_id(status, inner ? "NSpid:" : "Pid:"));
}

}  // namespace sandlock::broker
