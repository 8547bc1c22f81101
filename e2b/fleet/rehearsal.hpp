// Trying the policy before serving, so that what cannot work is refused or said at the start.
#pragma once

#include "e2b/fleet/catalog.hpp"

namespace sandlock::e2b {

// Settles the planner on the best layout that this host and policy allow, and tries each template
// that is offered. Throws.
void rehearse(Planner& planner, const Catalog& catalog);

}  // namespace sandlock::e2b
