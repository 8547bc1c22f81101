// Landlock's system calls. The constants are here because distributions' headers lag the kernel.
#pragma once

#include <cstdint>

#include "base/fd.hpp"

namespace sandlock::confine {

// Each has the kernel's name without its LANDLOCK_ prefix.
namespace landlock {
inline constexpr std::uint64_t ACCESS_FS_EXECUTE = 1U << 0U;
inline constexpr std::uint64_t ACCESS_FS_WRITE_FILE = 1U << 1U;
inline constexpr std::uint64_t ACCESS_FS_READ_FILE = 1U << 2U;
inline constexpr std::uint64_t ACCESS_FS_READ_DIR = 1U << 3U;
inline constexpr std::uint64_t ACCESS_FS_MAKE_CHAR = 1U << 6U;
inline constexpr std::uint64_t ACCESS_FS_MAKE_BLOCK = 1U << 11U;
inline constexpr std::uint64_t ACCESS_FS_MAKE_SYM = 1U << 12U;
inline constexpr std::uint64_t ACCESS_FS_REFER = 1U << 13U;
inline constexpr std::uint64_t ACCESS_FS_TRUNCATE = 1U << 14U;
inline constexpr std::uint64_t ACCESS_FS_IOCTL_DEV = 1U << 15U;
inline constexpr std::uint64_t ACCESS_FS_RESOLVE_UNIX = 1U << 16U;
inline constexpr std::uint64_t ACCESS_NET_BIND_TCP = 1U << 0U;
inline constexpr std::uint64_t ACCESS_NET_CONNECT_TCP = 1U << 1U;
inline constexpr std::uint64_t ACCESS_NET_BIND_UDP = 1U << 2U;
inline constexpr std::uint64_t ACCESS_NET_CONNECT_SEND_UDP = 1U << 3U;
inline constexpr std::uint64_t SCOPE_ABSTRACT_UNIX_SOCKET = 1U << 0U;
inline constexpr std::uint64_t SCOPE_SIGNAL = 1U << 1U;

// Every right of ABI 1, of which MAKE_SYM is the last.
inline constexpr std::uint64_t kFirstAbi = ACCESS_FS_MAKE_SYM * 2 - 1;
// What a rule on anything but a folder may hold.
inline constexpr std::uint64_t kOnFiles = ACCESS_FS_EXECUTE | ACCESS_FS_WRITE_FILE |
                                          ACCESS_FS_READ_FILE | ACCESS_FS_TRUNCATE |
                                          ACCESS_FS_IOCTL_DEV;
}  // namespace landlock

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
