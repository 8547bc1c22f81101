// Relaying HTTP/1, one request at a time.
#pragma once

#include <optional>

#include "proxy/relay/session.hpp"

namespace sandlock::proxy {

// One that the user's own proxy has opened.
struct Tunnel {
  std::string host;
  std::uint16_t port = 0;
  bool is_inspected = false;
};

// Returns when the connection is over, or has become a tunnel.
std::optional<Tunnel> relay_http1(Session& session);

// Passes bytes both ways to their end, the server's through `masker`.
void relay_bytes(Session& session, Masker masker);

}  // namespace sandlock::proxy
