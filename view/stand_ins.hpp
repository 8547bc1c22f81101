// System files that a namespace would make wrong, and the copies that are shown in their place.
#pragma once

#include "view/draft.hpp"

namespace sandlock::view {

// Comes once the view has its hostname and identity.
void add_stand_ins(const Policy& policy, Draft& draft);

}  // namespace sandlock::view
