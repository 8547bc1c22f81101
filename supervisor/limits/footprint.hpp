// What /proc says of one process's memory. All sizes are in bytes.
#pragma once

#include <cstdint>
#include <string>

#include "base/process.hpp"

namespace sandlock::supervisor {

// Anonymous, shared and swapped pages.
struct Footprint {
  std::uint64_t total = 0;
  std::uint64_t shmem = 0;      // the part that a tmpfs or a memfd may hold
  std::uint64_t exclusive = 0;  // the part that no other process maps, where that is known
};

// Once its leader has exited, a process's memory and files show only under its other threads.
std::string live_task_folder(const ProcessInfo& process);

// Quick. Pages that forked processes share count in each.
Footprint resident_footprint(const ProcessInfo& process);
// They count once in all. This walks page tables, so it is slow.
Footprint proportional_footprint(const ProcessInfo& process);

// What files hold beyond the `mapped` pages that may be theirs.
inline std::uint64_t unmapped_part(std::uint64_t held, std::uint64_t mapped) {
  return held > mapped ? held - mapped : 0;
}

}  // namespace sandlock::supervisor
