// A private port is a port of the host's loopback, to which any local program can connect. So the
// broker accepts in the server's place, and passes on only the callers that it has connected
// itself.
#pragma once

#include <mutex>
#include <set>

#include "broker/net/handles.hpp"

namespace sandlock::broker {

// Safe from any thread. Failures throw CallError.
class Callers {
 public:
  // For a socket of our own that is bound, and about to be connected to that port of the host's.
  void expect(const Socket& socket, std::uint16_t real_port);
  // As try_connect, for one of the workload's.
  int connect(const Socket& socket, const Address& address);
  // accept and accept4.
  Verdict accept(const Call& call, Socket listener, int flags);

 private:
  std::optional<Verdict> try_accept(const Call& call, const Socket& listener, int flags);

  // Held for a connect, since the server may accept before the caller's port is known.
  std::mutex turn_;
  std::mutex mutex_;
  std::set<std::pair<Endpoint, std::uint16_t>> expected_;
};

}  // namespace sandlock::broker
