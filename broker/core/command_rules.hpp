// The files that commands were given beyond the grants: their own programs and streams.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/path.hpp"

namespace sandlock::broker {

// Safe from any thread.
class CommandRules {
 public:
  void add(dev_t device, ino_t inode, std::uint64_t rights) {
    const std::lock_guard lock(mutex_);
    files_[{device, inode}] |= rights;
  }
  [[nodiscard]] bool covers(dev_t device, ino_t inode, std::uint64_t rights = 0) const {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find({device, inode});
    return found != files_.end() && (found->second & rights) == rights;
  }
  // For reading.
  void add_folder(const std::string& path) {
    const std::lock_guard lock(mutex_);
    folders_.insert(path);
  }
  [[nodiscard]] bool covers_path(const std::string& path) const {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(folders_,
                               [&](const auto& folder) { return is_within(path, folder); });
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<dev_t, ino_t>, std::uint64_t> files_;
  std::set<std::string> folders_;
};

}  // namespace sandlock::broker
