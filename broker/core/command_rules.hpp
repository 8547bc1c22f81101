// The files that commands were given beyond the grants: their own programs and streams.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/path.hpp"
#include "confine/landlock.hpp"
#include "rules/access.hpp"

namespace sandlock::broker {

// Safe from any thread.
class CommandRules {
 public:
  void add(dev_t device, ino_t inode, std::uint64_t rights) {
    const std::lock_guard lock(mutex_);
    files_[{device, inode}] |= rights;
    note_growth();
  }
  // Tells those who have copied the sandbox's Landlock rules that there are more now.
  void note_growth() { ++generation_; }
  [[nodiscard]] unsigned generation() const { return generation_; }
  [[nodiscard]] bool covers(dev_t device, ino_t inode, std::uint64_t rights = 0) const {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find({device, inode});
    return found != files_.end() && (found->second & rights) == rights;
  }
  // Whether `file`, which is at `path`, was given for this use.
  [[nodiscard]] bool permits(rules::Operation operation, const std::string& path, int file) const {
    using namespace confine::landlock;
    const bool writes = operation >= rules::Operation::Write;
    if (!writes && covers_path(path)) return true;
    const auto reading =
        operation == rules::Operation::Execute ? ACCESS_FS_EXECUTE : ACCESS_FS_READ_FILE;
    const auto [device, inode] = file_id(file);
    return covers(device, inode, writes ? ACCESS_FS_WRITE_FILE : reading);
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
  std::atomic<unsigned> generation_ = 0;
  mutable std::mutex mutex_;
  std::map<std::pair<dev_t, ino_t>, std::uint64_t> files_;
  std::set<std::string> folders_;
};

}  // namespace sandlock::broker
