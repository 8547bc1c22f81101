// Whether this host gives what the view options need.
#pragma once

#include <optional>
#include <string>

#include "confine/view/view.hpp"

namespace sandlock::view {

// The user namespace to mount in. Root needs none, and so sees every file's real owner.
std::optional<confine::Identity> identity_for_mounting();

// Enters `view` in a child that ends at once. Returns what went wrong, if anything did.
// The caller has one thread.
std::optional<std::string> try_view(const confine::View& view);

// Whether it gives a mount namespace.
bool can_mount();
// Whether it gives all that --isolate needs.
std::optional<std::string> try_isolation(const std::string& option);

}  // namespace sandlock::view
