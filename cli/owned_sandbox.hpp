// A sandbox whose supervisor is a child of this process.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/connection.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

class OwnedSandbox {
 public:
  // The supervisor inherits the descriptors in `kept`.
  explicit OwnedSandbox(std::vector<int> kept);
  OwnedSandbox(const OwnedSandbox&) = delete;
  OwnedSandbox& operator=(const OwnedSandbox&) = delete;
  // Ends the sandbox and waits for that, unless it was released.
  ~OwnedSandbox();

  // Throws the supervisor's error.
  protocol::reply::Created create(const Policy& policy, const std::optional<std::string>& name,
                                  bool detached);
  protocol::Connection& connection() { return *connection_; }
  [[nodiscard]] pid_t supervisor() const { return supervisor_; }
  void release();

 private:
  pid_t supervisor_ = -1;
  std::optional<protocol::Connection> connection_;
};

}  // namespace sandlock::cli
