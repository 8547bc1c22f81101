// The rules on HTTP requests, and on where secrets go.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "policy/http_rules.hpp"
#include "rules/access.hpp"

namespace sandlock::rules {

// What an allowed request may carry. A bit stands for a place in kept_values().
struct Entitlement {
  std::uint64_t swapped = 0;   // these placeholders become their values
  std::uint64_t masked = 0;    // the host may know these values, so replies are searched for them
  std::optional<size_t> auth;  // the place in `http_auth` of the rule to apply
};

class HttpRules {
 public:
  // Unless `is_literal`, a secret's host is open to every request if no rule names it.
  explicit HttpRules(const Policy& policy, bool is_literal = false);

  [[nodiscard]] Decision decide(const Request& request) const;
  // As it was written; null if there is none.
  [[nodiscard]] const std::string* denial_of(const Request& request) const;
  // `neighbours` are the hosts that the same server may answer for.
  [[nodiscard]] Entitlement entitlement(const Request& request,
                                        std::span<const std::string> neighbours) const;
  // A rule that covers just this request.
  [[nodiscard]] std::string as_rule(const Request& request) const;

  [[nodiscard]] bool judges_paths() const { return !filtered_ports_.empty(); }
  // Whether the port is filtered for every host, and whether a value goes to it on loopback.
  [[nodiscard]] bool filters(std::uint16_t port) const;
  [[nodiscard]] bool sends_values_to_loopback(std::uint16_t port) const;
  // Whether only the proxy may speak to it.
  [[nodiscard]] bool intercepts(const std::string& host, std::uint16_t port) const;

 private:
  struct Denied {
    std::string text;
    HttpPattern pattern;
  };
  struct Receiver {
    HostPort place;
    std::uint64_t value;  // its bit
    bool is_swapped;
  };

  std::vector<HttpPattern> allow_;
  std::vector<Denied> deny_;
  std::vector<HttpPattern> auth_;
  std::vector<Receiver> receivers_;
  std::vector<std::uint16_t> default_ports_;
  std::vector<std::uint16_t> filtered_ports_;
};

}  // namespace sandlock::rules
