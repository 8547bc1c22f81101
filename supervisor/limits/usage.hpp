// One exact count of what a tree uses, for `sandlock stats`.
#pragma once

#include "base/tree.hpp"
#include "supervisor/limits/stores.hpp"

namespace sandlock::supervisor {

struct Usage {
  std::uint64_t memory_bytes = 0;
  std::uint64_t disk_bytes = 0;
  std::uint64_t processes = 0;
  std::uint64_t threads = 0;
};

Usage measure_usage(const ProcessList& members, const Stores& stores);

}  // namespace sandlock::supervisor
