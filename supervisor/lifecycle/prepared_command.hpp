// The part of starting a command whose cost grows with the request. Any thread may do it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plan/belongings.hpp"
#include "protocol/spawn_request.hpp"

namespace sandlock::supervisor {

struct PreparedCommand {
  protocol::SpawnRequest request;  // without its `argv` and `env`
  std::shared_ptr<const std::vector<std::string>> argv;
  std::string cwd;
  plan::Belongings belongings;
  Fd strings;  // for init; see confine::LaunchMessage
  size_t paths = 0;
  size_t arguments = 0;
};

// `root` is as for open_inside.
PreparedCommand prepare_command(const plan::Plan& plan, int root, protocol::SpawnRequest request);

}  // namespace sandlock::supervisor
