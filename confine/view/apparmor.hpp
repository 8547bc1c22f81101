// Ubuntu's AppArmor gives user namespaces only to programs that have a profile for them.
#pragma once

#include <string>

namespace sandlock::confine {

// The profile for the running program, wherever that is installed.
std::string apparmor_profile();
// A shell line that installs it.
std::string apparmor_cure();

// For a child that will run a command unconfined, which would otherwise inherit the profile.
// False, with errno set, on failure.
[[nodiscard]] bool leave_apparmor_profile();

}  // namespace sandlock::confine
