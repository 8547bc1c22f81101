#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sandlock {

/// What becomes of the writes to a copy-on-write `workdir`. Defer keeps them under a new name,
/// `Outcome::workspace`, for `commit_workspace` or `discard_workspace`.
enum class BranchAction : std::uint8_t { Commit, Abort, Keep, Defer };

/// What a sandbox may do. Each member is one option of sandlock(1), which gives the syntax.
struct Policy {
  // Files
  std::vector<std::string> fs_readable;
  std::vector<std::string> fs_writable;
  std::vector<std::string> fs_denied;     ///< paths or globs
  std::vector<std::string> fs_protected;  ///< paths or globs
  bool no_defaults = false;

  // Workspace and view
  std::optional<std::string> workdir;
  std::optional<BranchAction> on_exit;   ///< Commit if unset
  std::optional<BranchAction> on_error;  ///< if unset, the writes are set aside
  std::optional<std::string> fs_storage;
  bool isolate = false;
  std::optional<std::string> chroot;
  std::vector<std::string> fs_mount;  ///< "VIRTUAL:HOST[:ro]"
  std::optional<std::uint64_t> uid;
  std::optional<std::uint64_t> gid;

  // Network
  std::vector<std::string> net_allow;
  std::vector<std::string> net_deny;
  std::vector<std::string> net_allow_bind;
  std::vector<std::string> net_deny_bind;
  bool net_local = false;
  std::vector<std::string> unix_allow;

  // Limits
  std::optional<std::uint64_t> max_memory;  ///< bytes
  std::optional<std::uint64_t> max_processes;
  std::optional<std::uint64_t> max_open_files;
  std::optional<std::uint64_t> max_file_size;  ///< bytes
  std::vector<std::uint64_t> cpu_cores;
  bool no_coredump = false;

  // Process
  std::vector<std::string> env;  ///< "K=V", or "K" to pass the caller's value through
  bool clean_env = false;
  std::optional<std::string> cwd;
  std::optional<std::chrono::milliseconds> grace;  ///< from SIGTERM to SIGKILL; 2 s if unset

  // Kernel
  std::vector<std::string> extra_deny_syscalls;
  std::vector<std::string> extra_allow_syscalls;
  std::vector<std::string> allow_degraded;
  std::vector<std::string> disable;
  bool explain = false;

  // Projects
  std::vector<std::string> fs_hidden;    ///< paths or globs
  std::vector<std::string> fs_excepted;  ///< paths or globs
  bool as_project = false;
  bool private_home = false;
  std::vector<std::string> home_caches;
  bool fs_broker = false;

  // While it runs
  bool adjustable = false;
  bool ask = false;
  std::optional<std::chrono::milliseconds> ask_timeout;  ///< 60 s if unset
  std::optional<std::string> audit;
  bool audit_args = false;
  bool adjustable_net = false;

  // Secrets and HTTP
  std::vector<std::string> secrets;     ///< "VAR@HOST[:PORT]"; never a value
  std::vector<std::string> http_allow;  ///< "METHOD HOST/PATH*"
  std::vector<std::string> http_deny;
  std::vector<std::uint64_t> http_ports;
  std::vector<std::string> credentials;  ///< "NAME=env:VAR"
  std::vector<std::string> http_auth;    ///< "METHOD HOST/PATH* bearer NAME"
  std::optional<std::string> http_ca;
  std::optional<std::string> http_key;
  std::vector<std::string> http_inject_ca;
  std::optional<std::string> http_ca_out;

  std::vector<std::string> home_files;  ///< "PATH=TEXT", for `private_home`

  // A loopback of its own
  bool net_private = false;
  std::vector<std::string> publish;  ///< "[HOST_PORT:]PORT"
  bool port_remap = false;

  // More limits
  std::optional<std::chrono::milliseconds> max_cpu_time;  ///< for each command
  std::optional<std::uint64_t> max_cpu;                   ///< percent of one core
  std::optional<std::uint64_t> max_disk;                  ///< bytes

  // What it starts from
  std::optional<std::string> from_snapshot;
  std::optional<std::string> workspace;  ///< a kept one, to go on in
  std::optional<std::string> image;

  bool operator==(const Policy&) const = default;
};

}  // namespace sandlock
