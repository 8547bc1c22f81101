// Relaying between our streams and a command in a live sandbox.
#pragma once

#include "protocol/connection.hpp"
#include "protocol/spawn_request.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::cli {

// The command gets pipes and not our own streams, because what it leaves running must not keep
// our terminal, or keep our reader waiting. Our signals go to it.
Outcome run_through_pipes(protocol::Connection& connection, pid_t supervisor,
                          protocol::SpawnRequest request);

}  // namespace sandlock::cli
