// What a sandbox's own files take up: its workspace, its temporary folders, and files with no name.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "base/fd.hpp"
#include "base/process.hpp"

namespace sandlock::supervisor {

// In bytes. What lies in a tmpfs counts as both.
struct Holding {
  std::uint64_t disk = 0;
  std::uint64_t memory = 0;

  Holding& operator+=(const Holding& more) {
    disk += more.disk;
    memory += more.memory;
    return *this;
  }
};

using Holdings = std::map<FileId, Holding>;

// Once it is filled, any thread may use it.
class Stores {
 public:
  // These ignore one that is not open.
  void add_own_tmpfs(Fd root);
  void add_folder(Fd folder);

  // Quick.
  [[nodiscard]] Holding in_own_mounts() const;
  // This walks them.
  [[nodiscard]] Holding in_folders(bool only_in_memory = false) const;
  // The memfds and the deleted files that it has open, but for those in the sandbox's own mounts.
  [[nodiscard]] Holdings nameless_files(const ProcessInfo& process) const;

 private:
  std::vector<Fd> mounts_;
  std::set<dev_t> mounted_devices_;
  std::vector<Fd> folders_;
};

}  // namespace sandlock::supervisor
