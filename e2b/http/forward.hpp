// Passing one request, or a WebSocket, on to a server inside a sandbox.
#pragma once

#include <span>
#include <string>

#include "e2b/http/exchange.hpp"

namespace sandlock::e2b {

struct Forwarding {
  TextMap replaced;  // headers, by their names in lower case; an empty value drops one
  int gone = -1;     // readable once the sandbox has ended
};

// The client's connection ends with it, so that no later request, which may bear the API key, can
// reach the sandbox. Throws a Failure if there is no answer to pass back.
void forward(Exchange& exchange, Fd server, const Forwarding& how);

}  // namespace sandlock::e2b
