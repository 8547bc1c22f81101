// What a sandbox's own files take up: its workspace, its temporary folders, and files with no name.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <stop_token>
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

// More than any limit. A tree that is too deep to count holds this much of the disk.
inline constexpr std::uint64_t kUncountable = std::uint64_t{1} << 50U;

// Once its folders have been added, any thread may use it.
class Stores {
 public:
  // These ignore one that is not open.
  void add_own_tmpfs(Fd root);
  void add_folder(Fd folder);
  // /proc/sysvipc/shm, as opened in an IPC namespace of its own.
  void add_segments(Fd list) { segments_ = std::move(list); }

  // Quick.
  [[nodiscard]] Holding in_own_mounts() const;
  [[nodiscard]] Holding in_segments() const;
  enum class Walk : std::uint8_t {
    InMemory,  // only those that lie in a tmpfs
    All,
    Insistent,  // and a mode that shuts us out is lifted for the moment
  };
  [[nodiscard]] Holding in_folders(Walk walk, const std::stop_token& stop = {}) const;
  // A command's stream is its caller's file.
  void exempt(int stream);
  // The memfds and the deleted files that it has open, but for those in the sandbox's own mounts.
  [[nodiscard]] Holdings nameless_files(const ProcessInfo& process) const;

 private:
  std::vector<Fd> mounts_;
  std::set<dev_t> mounted_devices_;
  std::vector<Fd> folders_;
  Fd segments_;
  mutable std::mutex mutex_;
  std::set<FileId> exempt_;
};

}  // namespace sandlock::supervisor
