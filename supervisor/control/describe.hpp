// A live sandbox as JSON, for `list` and `inspect`.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {

nlohmann::json summarise(const Sandbox& sandbox);
nlohmann::json inspect(const Sandbox& sandbox);
nlohmann::json describe_foreground(const Command& command, const Pty& pty);

}  // namespace sandlock::supervisor
