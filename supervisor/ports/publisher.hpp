// A sandbox's ports, as the host's loopback shows them.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "broker/net/own_ports.hpp"
#include "protocol/replies.hpp"
#include "rules/rules.hpp"
#include "supervisor/ports/relay.hpp"

namespace sandlock::supervisor {

// It holds each port of the host's from then on, whether or not the sandbox listens.
class Publisher {
 public:
  Publisher(Loop& loop, std::shared_ptr<broker::OwnPorts> own)
      : loop_(loop), own_(std::move(own)), rest_(loop) {}

  // Returns the URL. Throws PolicyError if the host's port is taken.
  std::string publish(const Publication& wanted, const rules::Rules& rules);
  // A connection, perhaps still under way. Empty unless the sandbox itself listens there.
  [[nodiscard]] Fd dial(std::uint16_t port) const;
  void close();
  // Any thread may call what this returns.
  [[nodiscard]] std::function<std::vector<protocol::ListeningPort>()> lister() const;

 private:
  struct Door {
    std::uint16_t port = 0;
    Watch listener;
  };

  void watch_doors();
  void admit(Door& door);

  Loop& loop_;
  std::shared_ptr<broker::OwnPorts> own_;
  std::map<std::uint16_t, Door> doors_;  // by the host's port
  std::list<std::optional<Relay>> relays_;
  Timer rest_;
};

}  // namespace sandlock::supervisor
