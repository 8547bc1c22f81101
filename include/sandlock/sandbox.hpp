#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "sandlock/access.hpp"
#include "sandlock/command.hpp"
#include "sandlock/policy.hpp"
#include "sandlock/process.hpp"

namespace sandlock {

class Sandbox;

namespace client {
class Site;
Site& site_of(Sandbox& sandbox);
}  // namespace client

struct Stage;

/// Where commands run. Any thread may call any member. A sandbox takes the environment and the
/// current folder that the caller has when it starts, and ends at the latest with that process.
class Sandbox {
 public:
  /// Starts one that stays up and serves every command. With no name, one is generated.
  static Sandbox start(const Policy& policy, const std::string& name = {});
  /// Starts nothing: each command gets a fresh sandbox, which ends with it.
  static Sandbox per_command(const Policy& policy, const std::string& name = {});
  /// A live sandbox of this user, however it was started. It outlives the handle.
  static Sandbox connect(const std::string& name);

  Sandbox(Sandbox&&) noexcept;
  Sandbox& operator=(Sandbox&&) noexcept;
  /// Kills a sandbox made by `start` that was not closed, which counts as a failure.
  ~Sandbox();

  /// A program that is missing, fails or times out gives a Result, not an exception.
  [[nodiscard]] Result run(const Command& command, const std::stop_token& stop = {}) const;
  /// Returns once the program is executed or parked, or has failed to.
  [[nodiscard]] Process spawn(const Command& command, const std::stop_token& stop = {}) const;

  [[nodiscard]] const std::string& name() const;

  /// From now on `handler` decides what would be refused, in place of any earlier one. It is called
  /// on a thread of the library's, and if it throws the answer is no. A sandbox from `start` or
  /// `connect` must have `ask`.
  void on_access(AccessHandler handler);

  // The rest is for a sandbox from `start` or `connect`.

  /// What the supervisor had to say about the policy when it started.
  [[nodiscard]] const std::vector<std::string>& warnings() const;
  /// The JSON that `sandlock inspect` prints.
  [[nodiscard]] std::string inspect() const;
  /// As `sandlock allow` and `revoke`, for a sandbox with `adjustable`. `rules` may hold
  /// `fs_readable`, `fs_writable`, `net_allow`, `net_allow_bind`, `http_allow` and `unix_allow`.
  /// They return the supervisor's warnings.
  std::vector<std::string> allow(const Policy& rules);
  std::vector<std::string> revoke(const Policy& rules);
  /// As `sandlock snapshot`, for `Policy::from_snapshot`. With no name it gets one, and is removed
  /// after a week if nothing then stands on it. Returns the name.
  std::string snapshot(const std::string& name = {});
  /// Starts another from such a snapshot, with the policy that `start` was given. Its writes are
  /// deferred, unless that policy aborts them.
  Sandbox fork(const std::string& name = {});
  /// Stop and continue every process.
  void pause();
  void resume();
  /// Ends it, and returns once nothing is left. `success` chooses `on_exit` over `on_error`.
  /// Throws SandboxError if the workspace could not be settled or a process survived.
  Outcome close(bool success = true, Process::Duration grace = {});

  // For event loops. None of these blocks.

  /// Readable when `poll` has work to do, and for as long as the sandbox has ended.
  [[nodiscard]] int fd() const;
  /// Null until it has ended, for whatever cause. What `close` would throw is in `error`.
  const Outcome* poll();
  /// Begins `close`.
  void request_close(bool success = true, Process::Duration grace = {});

 private:
  explicit Sandbox(std::unique_ptr<client::Site> site);
  friend client::Site& client::site_of(Sandbox& sandbox);
  friend Process submit(std::span<const Stage> stages);

  std::unique_ptr<client::Site> site_;
};

/// One command of a pipeline.
struct Stage {
  const Sandbox* sandbox;
  Command command;
};

/// Starts one command, or several with each stdout piped to the next stdin. It waits only for a
/// terminal's exec and until a pipeline's policies are accepted; any other refusal is thrown by
/// `wait` or `poll`. A pipeline's Result is that of its last stage, with the captured stderr of
/// all, and is a Timeout if any stage timed out.
[[nodiscard]] Process submit(std::span<const Stage> stages);

/// Runs one command in a fresh sandbox.
Result run(const Policy& policy, const Command& command, const std::stop_token& stop = {});
/// The policy with every write to its `workdir` discarded. The Result lists them in `changes`.
Policy dry_run_policy(Policy policy);

/// As `sandlock commit`, `discard` and `snapshot`, for `Outcome::workspace` or any kept workspace.
void commit_workspace(const std::string& name);
void discard_workspace(const std::string& name);
std::string snapshot_workspace(const std::string& name, const std::string& snapshot = {});

/// A container image that has been unpacked, and how it expects to be run.
struct Image {
  std::string reference;  ///< for `Policy::image`; it means this very image
  std::string rootfs;
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;
  std::vector<std::string> env;
  std::string working_dir;
};

/// Fetches and unpacks an image, unless it is in `store` already, or with none in the user's own.
Image pull_image(const std::string& reference, const std::string& store = {});

/// One entry of `sandlock list`.
struct SandboxInfo {
  std::string name;
  pid_t pid = 0;  ///< of the main command; 0 if there is none
  pid_t supervisor_pid = 0;
  std::string state;
  std::vector<std::string> command;
  std::string started_at;
  bool tty = false;
  size_t processes = 0;
};

std::vector<SandboxInfo> list_sandboxes();

}  // namespace sandlock
