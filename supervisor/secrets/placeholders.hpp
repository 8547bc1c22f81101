// What the sandbox sees in place of a value.
#pragma once

#include <string>

#include "policy/http_rules.hpp"

namespace sandlock::supervisor {

// A shorter value would turn up in text that has nothing to do with it.
inline constexpr size_t kShortestMasked = 8;

// Random, and as long as the value unless that is too short to be masked. With a private home it
// is the same in every run, since programs store their key there.
std::string make_placeholder(const Policy& policy, const KeptValue& kept, size_t value_size);

}  // namespace sandlock::supervisor
