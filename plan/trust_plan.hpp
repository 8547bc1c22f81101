// Making a sandbox's clients trust the proxy's authority.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"
#include "view/draft.hpp"
#include "view/guards.hpp"

namespace sandlock::plan {

// In `Plan::trust_folder`.
inline constexpr const char* kTrustBundle = "bundle.pem";
inline constexpr const char* kJavaTrustStore = "java.jks";

// The files and folders of certificates that the caller's own clients would use.
std::vector<std::string> callers_trust();

// Chooses that folder within `tmpdir`, and sets the variables that name it and the placeholders.
void plan_trust(const Policy& policy, const std::string& tmpdir, Plan& plan);

// --http-inject-ca: by mounts, or if not `mounting` by copies in the setting's folder.
void plan_injected_bundles(const Policy& policy, const Setting& setting, bool mounting,
                           view::Draft& draft, const view::Guards& guards);

}  // namespace sandlock::plan
