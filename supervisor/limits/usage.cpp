#include "supervisor/limits/usage.hpp"

#include "supervisor/limits/footprint.hpp"

namespace sandlock::supervisor {

Usage measure_usage(const ProcessList& members, const Stores& stores) {
  Usage usage{.processes = members.size()};
  std::uint64_t shmem = 0;
  Holdings nameless;
  for (const ProcessInfo& member : members) {
    const Footprint footprint = proportional_footprint(member);
    usage.memory_bytes += footprint.total;
    usage.threads += member.threads;
    shmem += footprint.shmem;
    nameless.merge(stores.nameless_files(member));
  }
  Holding held = stores.in_own_mounts();
  held += stores.in_segments();
  held += stores.in_folders(Stores::Walk::All);
  for (const auto& [file, holding] : nameless) held += holding;
  usage.memory_bytes += unmapped_part(held.memory, shmem);
  usage.disk_bytes = held.disk;
  return usage;
}

}  // namespace sandlock::supervisor
