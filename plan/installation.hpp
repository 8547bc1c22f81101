// What a program needs besides its own file: its venv, or its package.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plan/program.hpp"

namespace sandlock::plan {

// Paths on the host.
struct Installation {
  std::vector<std::string> parts;  // to be read; one that holds a link is to be passed over
  std::vector<std::string> ways;   // whose links lead to those
};

// A link in a folder that `is_writable` may have been planted, and leads to no more than a Python.
Installation installation_of(const std::string& program, const Environment& environment,
                             const std::function<bool(const std::string&)>& is_writable);

}  // namespace sandlock::plan
