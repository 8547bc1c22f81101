// What else the kernel opens when it executes a file.
#pragma once

#include <optional>
#include <string>

namespace sandlock::explain {

// The longest chain that the kernel follows.
inline constexpr int kMostInterpreters = 6;

struct Interpreter {
  std::string path;
  bool is_loader = false;  // of an ELF program; else from a #! line
  std::string argument;    // the rest of that line
};

// `handle` may be an O_PATH descriptor. Nothing unless it is a regular file that names one.
std::optional<Interpreter> interpreter_of(int handle);

}  // namespace sandlock::explain
