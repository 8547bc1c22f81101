// Reading files that a workload may have written, or replaced with a FIFO or a device.
#pragma once

#include <fcntl.h>

#include <optional>
#include <span>
#include <string>

#include "base/fd.hpp"

namespace sandlock::git {

inline constexpr size_t kLongestText = 4U << 20U;

struct RegularFile {
  Fd fd;
  size_t left;  // of the size that it had when it was opened

  // Gives how many bytes it has put there: 0 at the end, or after a failure.
  size_t fill(std::span<char> buffer);
};

// Nothing unless it is a regular file that can be read. Throws PolicyError if it is over `limit`.
std::optional<RegularFile> open_regular(const std::string& path, size_t limit,
                                        int folder = AT_FDCWD);
std::optional<std::string> read_regular(const std::string& path, size_t limit = kLongestText,
                                        int folder = AT_FDCWD);

}  // namespace sandlock::git
