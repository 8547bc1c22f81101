// The name server that a sandbox's queries are steered to.
#pragma once

#include <functional>
#include <memory>

#include "broker/core/call.hpp"
#include "broker/net/names.hpp"

namespace sandlock::broker {

// It asks the real server only about allowed names, with a query of its own making, and tells
// `names` what it hears. It listens on loopback, on a thread that lasts as long as the process.
class Resolver {
 public:
  // Says who has sent the latest query.
  using Asker = std::function<Actor()>;

  // `free_names` need no rule. Throws CallError if it cannot listen.
  Resolver(std::shared_ptr<Oversight> oversight, std::shared_ptr<AddressNames> names, Asker asker,
           std::vector<std::string> free_names);

  [[nodiscard]] const Endpoint& endpoint(Transport transport) const {
    return transport == Transport::Tcp ? tcp_ : udp_;
  }

 private:
  Endpoint udp_;
  Endpoint tcp_;
};

}  // namespace sandlock::broker
