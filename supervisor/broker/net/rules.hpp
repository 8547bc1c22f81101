// The policy's network rules, and the addresses that its names have had.
#pragma once

#include <chrono>
#include <deque>
#include <mutex>
#include <span>

#include "sandlock/policy.hpp"
#include "supervisor/broker/net/address.hpp"

namespace sandlock::supervisor {

class NetworkRules {
 public:
  explicit NetworkRules(const Policy& policy);

  // Whether any rule lets anything out.
  [[nodiscard]] bool outbound() const { return !allow_.empty(); }
  [[nodiscard]] bool has_names() const;
  [[nodiscard]] bool names_udp() const;
  [[nodiscard]] bool has_transport(Transport transport) const;

  [[nodiscard]] bool denies(Transport transport, const Endpoint& target) const;
  [[nodiscard]] bool allows(Transport transport, const Endpoint& target) const;
  [[nodiscard]] bool denies_port(std::uint16_t port) const { return deny_bind_.contains(port); }
  // Port 0 stands for whichever the kernel picks.
  [[nodiscard]] bool opens_port(Transport transport, std::uint16_t port) const;

  // These three are safe from any thread.
  [[nodiscard]] bool may_resolve(std::string_view name) const;
  // `name`, as its rule writes it, was just found at these addresses.
  void learn(const std::string& name, std::span<const IpAddress> addresses);
  // From DNS answers, newest first, and then /etc/hosts.
  [[nodiscard]] std::vector<std::string> names_of(const IpAddress& address) const;

 private:
  struct Sighting {
    std::string name;
    IpAddress address;
    std::chrono::steady_clock::time_point time;
  };

  std::vector<NetRule> allow_;
  std::vector<NetRule> deny_;
  Ports allow_bind_;
  Ports deny_bind_;
  bool open_tcp_ = false;
  mutable std::mutex mutex_;
  std::deque<Sighting> sightings_;
};

}  // namespace sandlock::supervisor
