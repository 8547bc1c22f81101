// `sandlock-mcp --screen ROWS COLS`: a terminal emulator, which is a C parser fed by the workload.
// It has a process of its own, which can only read, write and wait.
#pragma once

namespace sandlock::mcp {

inline constexpr const char* kScreenFlag = "--screen";

// Its descriptors.
inline constexpr int kProgramOutput = 0;
inline constexpr int kProgramInput = 1;  // for the answers to a program's queries
// For each byte that comes here, it sends "BYTES_SEEN ROW COLUMN APPLICATION_KEYS\n", the rows of
// the screen, and a NUL.
inline constexpr int kScreenRequests = 2;

[[noreturn]] void emulate(int rows, int cols);

}  // namespace sandlock::mcp
