// Emulating a terminal, to turn a long output into a short one that draws the same screen.
#pragma once

#include <string>
#include <string_view>

#include "base/terminal_modes.hpp"
#include "protocol/spawn_request.hpp"

namespace sandlock::supervisor {

// The emulator is a C parser fed by the workload, so it runs in a short-lived process that can do
// nothing but answer. If it fails, the screen is blank. This waits for up to a second.
std::string render_screen(std::string_view output, protocol::WindowSize size,
                          const TerminalModes& modes);

}  // namespace sandlock::supervisor
