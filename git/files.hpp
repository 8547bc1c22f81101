// Reading files that a workload may have written, or replaced with a FIFO or a device.
#pragma once

#include <fcntl.h>

#include <optional>
#include <string>

namespace sandlock::git {

inline constexpr size_t kLongestText = 4U << 20U;

// Nothing unless it is a regular file that can be read. Throws PolicyError if it is over `limit`.
std::optional<std::string> read_regular(const std::string& path, size_t limit = kLongestText,
                                        int folder = AT_FDCWD);

}  // namespace sandlock::git
