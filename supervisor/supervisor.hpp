// The two ways in which a process becomes a sandbox's supervisor. It must have one thread.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/fd.hpp"
#include "protocol/spawn_request.hpp"
#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::supervisor {

struct RunOrder {
  Policy policy;
  std::optional<std::string> name;
  protocol::SpawnRequest command;  // it gets our three streams
  std::function<void(const std::string&)> warn;
  bool keep_stdout = false;  // we have something to print there afterwards
};

// Runs one command in a new sandbox, and returns when nothing of it is left. Throws if the
// sandbox could not be set up.
Outcome run_sandbox(RunOrder order);

// Serves the owner at the other end of `socket`, whose first frame describes the sandbox. Returns
// this process's exit status.
int supervise(Fd socket, bool own_session = false);

}  // namespace sandlock::supervisor
