// Copies of what a workload wrote.
#pragma once

#include "workspace/tree.hpp"

namespace sandlock::workspace {

// Makes `name` with the type and content of an entry that is no folder. False, with errno set, on
// failure.
bool copy_entry(const Entry& from, int folder, const std::string& name);

// Fills the empty folder `to` with a layer that means the same, and shares no file with `from`.
// Throws.
void copy_layer(const std::string& from, const std::string& to);

}  // namespace sandlock::workspace
