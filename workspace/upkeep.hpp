// Listing what is stored, and clearing away what is dead or has expired.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "protocol/places.hpp"
#include "workspace/record.hpp"

namespace sandlock::workspace {

// The bounds on what is set aside. The newest one stays whatever its size.
inline constexpr std::chrono::days kAsideAge{7};
inline constexpr size_t kMostAside = 20;
inline constexpr std::uint64_t kMostAsideBytes = std::uint64_t{2} << 30U;

struct Summary {
  std::string name;
  std::string path;
  std::string_view state;  // kept, aside, snapshot, interrupted, or scratch
  Record record;           // empty if it cannot be read
  std::int64_t started_at = 0;
};

// Those that no sandbox is using, by name.
std::vector<Summary> list_kept();
// The paths of those that are past their time or over the bounds.
std::vector<std::string> list_expired();
// The scratch ones whose holders have died, which a sweep removes.
std::vector<Summary> list_abandoned();

// Removes those, sets aside the work of sandboxes that crashed, and removes what has expired.
void sweep(const std::optional<std::string>& only = std::nullopt);
// Removes each of these snapshots that is not in use, and that only others of them stand on.
void discard_unused(std::vector<Summary> snapshots);
// Removes what killed supervisors have left in a runtime folder, and sweeps if there were any.
void sweep_crashed(const protocol::RuntimeFolder& folder);

}  // namespace sandlock::workspace
