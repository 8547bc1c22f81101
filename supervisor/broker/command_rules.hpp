// The files that commands were given beyond the grants: their own programs and streams.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <set>

namespace sandlock::supervisor {

// Safe from any thread.
class CommandRules {
 public:
  void add(dev_t device, ino_t inode) {
    const std::lock_guard lock(mutex_);
    files_.emplace(device, inode);
  }
  [[nodiscard]] bool covers(dev_t device, ino_t inode) const {
    const std::lock_guard lock(mutex_);
    return files_.contains({device, inode});
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::pair<dev_t, ino_t>> files_;
};

}  // namespace sandlock::supervisor
