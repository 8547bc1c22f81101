// Landlock's system calls. The constants are here because distributions' headers lag the kernel.
#pragma once

#include <cstdint>

#include "base/fd.hpp"

namespace sandlock::confine {

namespace right {
inline constexpr std::uint64_t kExecute = 1U << 0U;
inline constexpr std::uint64_t kWriteFile = 1U << 1U;
inline constexpr std::uint64_t kReadFile = 1U << 2U;
inline constexpr std::uint64_t kReadFolder = 1U << 3U;
inline constexpr std::uint64_t kMakeDevices = 1U << 6U | 1U << 11U;
inline constexpr std::uint64_t kFirstAbi = (1U << 13U) - 1;
inline constexpr std::uint64_t kRefer = 1U << 13U;
inline constexpr std::uint64_t kTruncate = 1U << 14U;
inline constexpr std::uint64_t kIoctlDevice = 1U << 15U;
inline constexpr std::uint64_t kResolveUnix = 1U << 16U;
// What a rule on anything but a folder may hold.
inline constexpr std::uint64_t kOnFiles =
    kExecute | kWriteFile | kReadFile | kTruncate | kIoctlDevice;

inline constexpr std::uint64_t kTcp = 0x3;
inline constexpr std::uint64_t kUdp = 0xc;
inline constexpr std::uint64_t kScopeAbstract = 1U << 0U;
inline constexpr std::uint64_t kScopeSignal = 1U << 1U;
}  // namespace right

// The rights that a layer denies unless a rule grants them.
struct Handled {
  std::uint64_t files = 0;
  std::uint64_t network = 0;
  std::uint64_t scopes = 0;
};

// 0 without Landlock. SANDLOCK_MAX_LANDLOCK_ABI lowers it.
int landlock_abi();

class Ruleset {
 public:
  explicit Ruleset(const Handled& handled);

  [[nodiscard]] int fd() const { return fd_.get(); }
  // Grants `rights` on what `target` is open on, and below. False if Landlock does not cover it, as
  // with a pipe.
  bool allow(int target, std::uint64_t rights) const;  // NOLINT(modernize-use-nodiscard)

 private:
  Fd fd_;
  std::uint64_t files_;
};

// Confines this thread, or on ABI 8 and later all threads. False, with errno set, on failure.
bool enforce_ruleset(int ruleset, bool all_threads = false);

}  // namespace sandlock::confine
