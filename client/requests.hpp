// From a Command to a spawn request. The checks throw PolicyError.
#pragma once

#include <array>

#include "client/waiting.hpp"
#include "protocol/spawn_request.hpp"
#include "sandlock/command.hpp"

namespace sandlock::client {

void check_timeout(Duration timeout);
void check_grace(Duration grace);
void check_terminal_size(TerminalSize size);
void check_command(const Command& command);

// Of a size that has been checked.
protocol::WindowSize window_size(TerminalSize size);

struct PreparedSpawn {
  protocol::SpawnRequest request;
  std::vector<Fd> theirs;  // to send along
  std::array<Fd, 3> ours;  // the other ends of piped streams
};

// `upstream`, if set, is stdin. With `feeds_next`, stdout is piped.
PreparedSpawn prepare_spawn(const Command& command, Fd upstream, bool feeds_next);

}  // namespace sandlock::client
