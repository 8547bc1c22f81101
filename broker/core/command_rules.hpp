// The files that commands were given beyond the grants: their own programs and streams.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <mutex>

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

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<dev_t, ino_t>, std::uint64_t> files_;
};

}  // namespace sandlock::broker
