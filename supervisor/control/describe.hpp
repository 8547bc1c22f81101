// A live sandbox, for `list` and `inspect`. Each function notes what the loop knows, and returns
// the rest of the work, which scans /proc.
#pragma once

#include <functional>

#include "protocol/replies.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {

using Description = std::function<protocol::Reply()>;

const char* state_name(const Sandbox& sandbox);
Description describe_status(const Sandbox& sandbox);
Description describe_in_full(const Sandbox& sandbox);
Description describe_use(const Sandbox& sandbox);
Description describe_foreground(const Command& command, const Pty& pty);
// Once it has an outcome. This one needs no scan.
protocol::reply::Ended describe_ended(const Sandbox& sandbox);

}  // namespace sandlock::supervisor
