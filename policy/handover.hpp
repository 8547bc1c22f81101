// How `sandlock` passes settings to a server program of the same build. They go through a
// descriptor: --env may hold secrets, and every user can read argv.
#pragma once

#include <functional>
#include <string>

#include "sandlock/policy.hpp"

namespace sandlock {

class Handover {
 public:
  void add(std::string_view name, std::string_view value);
  // Becomes `helper`, whose one argument is the descriptor. Throws.
  [[noreturn]] void exec(const std::string& helper, const Policy& policy);

 private:
  std::string entries_;
};

// `take` gets each setting that is no option, and says whether it knows it. `command` is what
// starts this program, for errors. Throws PolicyError.
Policy read_handover(std::string_view descriptor, std::string_view command,
                     const std::function<bool(std::string_view, std::string_view)>& take);

}  // namespace sandlock
