// One sandbox's events, for an event loop.
#pragma once

#include <optional>
#include <string>

#include "protocol/connection.hpp"

namespace sandlock::client {

class EventFeed {
 public:
  // Returns once the supervisor records them. Throws if it will not.
  explicit EventFeed(Fd socket);

  // Readable when `poll` may have something.
  [[nodiscard]] int fd() const { return connection_.fd(); }
  // Lines as `sandlock events` prints them: empty at the end, and nothing if none has come.
  std::optional<std::string> poll();
  void close();

 private:
  protocol::Connection connection_;
  std::string earlier_;
};

}  // namespace sandlock::client
