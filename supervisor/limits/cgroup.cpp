#include "supervisor/limits/cgroup.hpp"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "supervisor/limits/meter.hpp"

namespace sandlock::supervisor {
namespace {

constexpr std::string_view kCgroupPrefix = "sandlock-";

// Root can write any cgroup, so only systemd's mark counts for it.
bool is_delegated(const std::string& folder) {
  for (const char* name : {"user.delegate", "trusted.delegate"}) {
    char mark = 0;
    if (getxattr(folder.c_str(), name, &mark, 1) != 1 || mark != '1') continue;
    struct stat info{};
    if (stat(folder.c_str(), &info) == 0 && info.st_uid == geteuid()) return true;
  }
  // In a user namespace, root's files can seem to be ours.
  const std::string identities = read_file("/proc/self/uid_map").value_or("");
  const auto is_ours = [&](const char* name) {
    struct stat info{};
    return stat((folder + name).c_str(), &info) == 0 && info.st_uid == geteuid();
  };
  return geteuid() != 0 && identities.find("4294967295") != std::string::npos &&
         std::ranges::all_of(std::array{"", "/cgroup.procs", "/cgroup.subtree_control"}, is_ours);
}

bool has_limit(const std::string& folder) {
  return std::ranges::any_of(std::array{"/memory.max", "/memory.high", "/cpu.max"},
                             [&](const char* name) {
                               return !read_file(folder + name).value_or("max").starts_with("max");
                             });
}

bool try_setting(const std::string& file, const std::string& value) {
  const Fd handle = open_path(file, O_WRONLY);
  return handle && write_all(handle.get(), value);
}

void set_in_cgroup(const std::string& file, const std::string& value) {
  if (!try_setting(file, value)) fail(cat("write ", quote(file)));
}

std::vector<std::string> folders_in(const std::string& folder) {
  std::vector<std::string> names;
  if (const Fd listing = open_path(folder, O_RDONLY | O_DIRECTORY)) {
    for_each_entry(listing.get(), [&](const char* name, unsigned char type) {
      if (type == DT_DIR) names.emplace_back(name);
    });
  }
  return names;
}

}  // namespace

bool reaches_cgroups(const std::string& path) {
  const std::string real = real_path(path).value_or(path);
  return is_within(kCgroupRoot, real) || is_within(real, kCgroupRoot);
}

std::optional<Cgroup::Delegation> Cgroup::find_delegation() {
  const std::string root(kCgroupRoot);
  struct statfs system{};
  const std::string own(trim(read_file("/proc/self/cgroup").value_or("")));
  if (statfs(root.c_str(), &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
      !own.starts_with("0::/") || own.find("/..") != std::string::npos) {
    return std::nullopt;
  }
  // One that holds processes can have no children with limits, so ours lies beside the caller's.
  const std::string callers = root + own.substr(3);
  if (callers == root + '/' || has_limit(callers)) return std::nullopt;
  Delegation found{
      .folder = parent_path(callers),
      .most_tasks = to_number<std::uint64_t>(trim(read_file(callers + "/pids.max").value_or("")))};
  std::string top = found.folder;
  while (is_within(top, root) && !is_delegated(top)) top = parent_path(top);
  if (!is_within(top, root) || access((found.folder + "/cgroup.procs").c_str(), W_OK) != 0)
    return std::nullopt;
  const std::string enabled = read_file(found.folder + "/cgroup.subtree_control").value_or("");
  for (const char* name : {"memory", "pids", "cpu"}) {
    if (std::ranges::count(words(enabled), name) > 0) found.controllers.emplace_back(name);
  }
  return found.controllers.empty() ? std::nullopt : std::optional(std::move(found));
}

Cgroup::Cgroup(Delegation delegation, const Policy& policy)
    : controllers_(std::move(delegation.controllers)),
      folder_(cat(delegation.folder, '/', kCgroupPrefix, getpid())) {
  // Those of supervisors that were killed. One that still has a process cannot be removed.
  for (const std::string& name : folders_in(delegation.folder)) {
    const auto owner = name.starts_with(kCgroupPrefix)
                           ? to_number<pid_t>(name.substr(kCgroupPrefix.size()))
                           : std::nullopt;
    if (owner && (owner == getpid() || !read_process(*owner)))
      remove(join_path(delegation.folder, name));
  }
  check(mkdir(folder_.c_str(), S_IRWXU), cat("create ", quote(folder_)));
  try {
    set_limits(policy, delegation.most_tasks);
  } catch (const Error&) {
    remove(folder_);
    throw;
  }
}

void Cgroup::set_limits(const Policy& policy, std::optional<std::uint64_t> most_tasks) const {
  // A controller that a child uses cannot be taken away by whoever manages the parent.
  const auto keep = [&](const std::string& controller, const std::string& value) {
    set_in_cgroup(cat(folder_, '/', controller, ".max"), value);
    set_in_cgroup(folder_ + "/cgroup.subtree_control", '+' + controller);
  };
  if (policy.max_memory && has("memory")) {
    keep("memory", cat(*policy.max_memory));
    try_setting(folder_ + "/memory.swap.max", "0");  // a kernel without swap lacks it
  }
  if (policy.max_processes) {
    // It counts threads. One more than the bound, so that the meter can name the culprit.
    constexpr std::uint64_t kMostPids = 1U << 22U;
    most_tasks = std::min(most_threads(*policy.max_processes) + 1, most_tasks.value_or(kMostPids));
  }
  if (most_tasks && has("pids")) keep("pids", cat(*most_tasks));
  if (policy.max_cpu && has("cpu")) keep("cpu", cat(*policy.max_cpu * 1000, " 100000"));
}

bool Cgroup::has(std::string_view controller) const {
  return std::ranges::count(controllers_, controller) > 0;
}

void Cgroup::admit(pid_t command) const {
  const std::string own = cat(folder_, '/', command);
  if (mkdir(own.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail(cat("create ", quote(own)));
  try_setting(own + "/memory.oom.group", "1");  // it is there only with a limit on memory
  set_in_cgroup(own + "/cgroup.procs", cat(command));
}

bool Cgroup::was_killed_for_memory(pid_t command) const {
  const std::string events = read_file(cat(folder_, '/', command, "/memory.events")).value_or("");
  return events.find("\noom_kill ") != std::string::npos &&
         events.find("\noom_kill 0") == std::string::npos;
}

void Cgroup::forget(pid_t command) const {
  rmdir(cat(folder_, '/', command).c_str());
}

void Cgroup::remove(const std::string& folder) {
  for (const std::string& name : folders_in(folder)) rmdir(join_path(folder, name).c_str());
  rmdir(folder.c_str());
}

}  // namespace sandlock::supervisor
