#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sandlock {

/// Something that a sandbox with `ask` would refuse, and that waits for an answer.
struct AccessRequest {
  std::string operation;  ///< as in a Denial
  std::string target;     ///< a real path, an address or a name
  std::string program;
  pid_t pid = 0;
  std::vector<std::string>
      allow;              ///< the rule that Answer::Sandbox adds; if empty, that means Once
  std::string sensitive;  ///< what it opens, as in "keys or credentials"; may be empty

  bool operator==(const AccessRequest&) const = default;
};

enum class Answer : std::uint8_t { No, Once, Sandbox };

using AccessHandler = std::function<Answer(const AccessRequest&)>;

}  // namespace sandlock
