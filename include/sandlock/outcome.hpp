#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace sandlock {

/// The values of `Outcome::status` that are sandlock's own.
inline constexpr int kStatusTimeout = 124;
inline constexpr int kStatusFailure = 125;  ///< sandlock failed, or was used wrongly
inline constexpr int kStatusCannotExecute = 126;
inline constexpr int kStatusNotFound = 127;

/// Why a command ended. The first cause stands: a timeout stays a timeout after the kill.
enum class ExitReason : std::uint8_t {
  Exited,
  Signaled,
  Killed,  ///< by request, or because its sandbox ended
  Timeout,
  Memory,
  Processes,
  SetupFailed,  ///< it never ran
  CpuTime,
  Disk,
};

/// Whether it is one of the limits on what a command uses, as a timeout is not.
constexpr bool is_resource_limit(ExitReason reason) {
  return reason == ExitReason::Memory || reason == ExitReason::Processes ||
         reason == ExitReason::CpuTime || reason == ExitReason::Disk;
}

/// Something that the sandbox refused.
struct Denial {
  std::string operation;
  std::string target;
  std::string program;
  std::uint64_t count = 0;
  std::vector<std::string> allow;  ///< the arguments that would permit it; empty if none would
  std::string guard;  ///< "--fs-deny", "--fs-hide" or "--fs-protect", if one of them had its say

  bool operator==(const Denial&) const = default;
};

/// One difference between a copy-on-write workspace and its folder.
struct Change {
  char kind = 'M';   ///< 'A', 'M' or 'D'
  std::string path;  ///< relative to the folder

  bool operator==(const Change&) const = default;
};

/// How a command ended.
struct Outcome {
  ExitReason reason = ExitReason::SetupFailed;
  int exit_code = -1;           ///< -1 unless the reason is Exited
  int signal = -1;              ///< the signal that ended it, or -1
  int status = kStatusFailure;  ///< what `sandlock run` exits with
  std::string error;            ///< what went wrong on sandlock's side, if anything did
  std::chrono::milliseconds wall{};
  std::chrono::milliseconds cpu{};
  std::uint64_t peak_memory_bytes = 0;
  std::vector<Denial> denials;
  std::vector<Change> changes;
  /// What a project was left with; in a Result from a fresh sandbox, those about the policy too.
  std::vector<std::string> warnings;
  std::string workspace;  ///< the name under which the writes are kept or set aside, if they are
};

}  // namespace sandlock
