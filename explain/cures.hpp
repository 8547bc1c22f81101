// The narrowest and safest flags that permit what was refused.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "explain/path_use.hpp"

namespace sandlock::explain {

using Flags = std::vector<std::string>;

// Its arguments; none if it would open / or the whole home.
Flags flags_of(const rules::Decision& decision);
// `can_isolate` says whether this host gives namespaces.
Flags cure_for_path(const PathUse& use, const rules::Decision& decision, bool can_isolate);
Flags cure_for_syscall(std::string_view group, bool can_isolate);

}  // namespace sandlock::explain
