// The names that lead to an address.
#pragma once

#include <chrono>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "policy/net_rules.hpp"

namespace sandlock::broker {

// Safe from any thread.
class AddressNames {
 public:
  // `name`, as its rule writes it, was just found at these addresses.
  void learn(const std::string& name, std::span<const IpAddress> addresses);
  // From DNS answers, newest first, and then /etc/hosts.
  [[nodiscard]] std::vector<std::string> of(const IpAddress& address) const;

 private:
  struct Sighting {
    std::string name;
    IpAddress address;
    std::chrono::steady_clock::time_point time;
  };

  mutable std::mutex mutex_;
  std::deque<Sighting> sightings_;
};

}  // namespace sandlock::broker
