// Relaying between our streams and a PTY in a sandbox.
#pragma once

#include <optional>

#include "cli/detach_key.hpp"
#include "protocol/connection.hpp"
#include "protocol/spawn_request.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::cli {

// Starts a command on a PTY of its own and follows it to its end. Our signals go to it.
Outcome run_in_terminal(protocol::Connection& connection, pid_t supervisor,
                        const protocol::SpawnRequest& request);
// Follows the main command's PTY. Nothing if the user detached.
std::optional<Outcome> attach_to_terminal(protocol::Connection& connection, DetachKey key);

}  // namespace sandlock::cli
