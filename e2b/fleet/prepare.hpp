// `sandlock serve --prepare`: makes the template that `run_code` needs.
#pragma once

#include "e2b/fleet/catalog.hpp"

namespace sandlock::e2b {

// Opens the package registries. Throws PolicyError if the policy cannot make a template.
Policy policy_for_preparing(Policy policy);
// Installs the kernels in a sandbox of `base`, and puts its snapshot in place of any earlier one.
// Throws.
void prepare_template(const Planner& planner, const Template& base);

}  // namespace sandlock::e2b
