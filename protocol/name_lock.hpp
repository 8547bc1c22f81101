// A sandbox's name is held by a lock, so it is free the moment that its holder dies. The lock file
// names the private temporary folder, so that whoever comes next can clear up after a crash.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/places.hpp"

namespace sandlock::protocol {

inline constexpr std::string_view kTmpdirPrefix = "sandlock-";

// Empty, with errno EWOULDBLOCK, if someone holds the lock or has just removed its file.
Fd take_lock(const RuntimeFolder& folder, std::string_view name, int flags);
// False, with errno set, on failure.
bool record_tmpdir(int lock, const std::string& tmpdir);
// What the lock's last holder recorded; empty if nothing.
std::string recorded_tmpdir(int lock);

// The names of the sandboxes whose supervisors were killed.
std::vector<std::string> crashed_names(const RuntimeFolder& folder);
// Removes what one of those has left, unless its name has been taken again.
void clear_crashed(const RuntimeFolder& folder, std::string_view name);

}  // namespace sandlock::protocol
