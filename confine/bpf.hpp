// The kernel compiles a filter anew for every sandbox, in a time that grows with its length. These
// keep it short.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "confine/filter.hpp"

namespace sandlock::confine {

// From each system call number up to the next, what to return; nothing means to go on.
using Verdicts = std::map<std::uint32_t, std::optional<std::uint32_t>>;

// A binary search of `verdicts`, which starts at 0, for the number that has been loaded.
Filter search_verdicts(const Verdicts& verdicts);
// The same for the number of the call. A call of another architecture gets ENOSYS.
Filter search_call_numbers(const Verdicts& verdicts);

// libseccomp tests the high half of a masked argument even when the mask leaves nothing of it.
Filter drop_empty_tests(const Filter& filter);

}  // namespace sandlock::confine
