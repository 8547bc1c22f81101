// The listener. Each connection has a thread, so that no client can hold up another.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

#include "e2b/http/exchange.hpp"
#include "e2b/http/tls.hpp"
#include "policy/net_rules.hpp"

namespace sandlock::e2b {

// Its threads are never joined, so it must last until the process exits.
class Listener {
 public:
  // Reads one request and answers it, or throws to drop the connection. It calls `vouch` once the
  // client is known, which keeps the connection from being closed to make room.
  using Handler = std::function<void(Exchange&, const std::function<void()>& vouch)>;

  // Port 0 picks a free one.
  Listener(const Endpoint& address, std::optional<Tls> tls);

  [[nodiscard]] const Endpoint& address() const { return address_; }
  // Serves until `stop` is readable, and then closes the port.
  void run(Handler handler, int stop);

 private:
  struct Client {
    Peer peer;
    bool vouched = false;  // the request under way has shown a key or a token
    bool evicted = false;
  };
  using Place = std::list<Client>::iterator;

  void admit(Fd socket);
  void converse(Place client);
  void set_vouched(Place client, bool vouched);

  Fd socket_;
  Endpoint address_;
  std::optional<Tls> tls_;
  size_t most_clients_;
  Handler handler_;
  std::mutex mutex_;
  std::list<Client> clients_;  // the one idle for longest comes first
  std::list<Client> evicted_;
};

}  // namespace sandlock::e2b
