// Finding the supervisors whose sockets were deleted, as a logout deletes the runtime folder.
#pragma once

#include <csignal>

namespace sandlock::protocol {

// Makes a supervisor look at its socket, and make a new one if that is gone. Any other program
// ignores it.
inline constexpr int kRecallSignal = SIGURG;

// Has each of them make a new socket, and waits for that. False if there were none.
bool recall_lost_supervisors();

}  // namespace sandlock::protocol
