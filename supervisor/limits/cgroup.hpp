// Limits that the kernel keeps, where a subtree of cgroup v2 has been delegated to the user.
//
//   sandlock-PID/     the limits; PID is the supervisor's, which stays outside, as init does
//     N/              one command, which the kernel ends as a whole if it is most to blame
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "sandlock/policy.hpp"

namespace sandlock::supervisor {

inline constexpr std::string_view kCgroupRoot = "/sys/fs/cgroup";

class Cgroup {
 public:
  struct Delegation {
    std::string folder;
    std::vector<std::string> controllers;     // of memory, pids and cpu
    std::optional<std::uint64_t> most_tasks;  // the caller's own limit, which nearly every unit has
  };

  // Where this process may make one, and escape no limit by that.
  static std::optional<Delegation> find_delegation();

  // Throws SandboxError.
  Cgroup(Delegation delegation, const Policy& policy);
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup() { remove(folder_); }

  [[nodiscard]] bool has(std::string_view controller) const;
  // A command is known by its first process. Throws SandboxError.
  void admit(pid_t command) const;
  [[nodiscard]] bool was_killed_for_memory(pid_t command) const;
  // Once it is empty.
  void forget(pid_t command) const;

 private:
  static void remove(const std::string& folder);
  void set_limits(const Policy& policy, std::optional<std::uint64_t> most_tasks) const;

  std::vector<std::string> controllers_;
  std::string folder_;
};

// Whether a writable grant of this path would let a sandbox lift its own limits.
bool reaches_cgroups(const std::string& path);

}  // namespace sandlock::supervisor
