// The places where a sandbox sees something of its own in place of the host's.
#pragma once

#include "view/draft.hpp"

namespace sandlock::view {

// /tmp and its kin, for --isolate, --as-project and --chroot. Comes before the default grants.
void add_private_places(const Policy& policy, Draft& draft);

// For --private-home. Fills in `draft.home` but for its `folder`, or says why there can be none.
void add_private_home(const Policy& policy, Draft& draft);

}  // namespace sandlock::view
