// Which grants deserve a second look.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sandlock::explain {

// What granting this real path would open, as in "keys or credentials"; empty if nothing of note.
std::string_view sensitivity(const std::string& path, bool writable);
std::string_view socket_sensitivity(std::string_view path);
// The same for any one flag with its value.
std::string_view risk_of(const std::vector<std::string>& flag);
bool names_loopback(const std::vector<std::string>& flag);

}  // namespace sandlock::explain
