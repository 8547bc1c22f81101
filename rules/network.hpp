// The rules on TCP, UDP and names.
#pragma once

#include <string>
#include <vector>

#include "rules/access.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::rules {

class NetworkRules {
 public:
  // A list of denials alone leaves everything else open, unless `is_literal`.
  explicit NetworkRules(const Policy& policy, bool is_literal = false);

  [[nodiscard]] Decision decide(const Connect& access) const;
  [[nodiscard]] Decision decide(const Bind& access) const;
  [[nodiscard]] Decision decide(const Listen& access) const;
  [[nodiscard]] Decision decide(const Resolve& access) const;
  [[nodiscard]] Decision decide(const Tunnel& access) const;
  // A ceiling's --net-deny is about other programs, so it is not held against --net-local.
  [[nodiscard]] Decision within(const NetworkRules& ceiling) const;

  // Rules for as much of `host`, which has no ports, as these allow. Empty if they allow none.
  [[nodiscard]] std::vector<std::string> narrowed_to(const std::string& host) const;

  // Whether any rule lets anything out, and whether any opens a port.
  [[nodiscard]] bool connects() const { return !allow_.empty(); }
  [[nodiscard]] bool opens_ports() const { return !allow_bind_.empty(); }
  // Whether that TCP port is open on some host.
  [[nodiscard]] bool may_reach(std::uint16_t port) const;
  // Whether it may serve itself on loopback, and whether that loopback is its own.
  [[nodiscard]] bool is_local() const { return local_; }
  [[nodiscard]] bool is_private() const { return private_; }
  // Whether other machines may reach that port of the sandbox's.
  [[nodiscard]] bool opens_port(Transport transport, std::uint16_t port) const;
  // Whether another port of the host's stands in for it.
  [[nodiscard]] bool moves_port(Transport transport, std::uint16_t port) const {
    return private_ && (moves_all_ || !opens_port(transport, port));
  }
  // Whether that TCP port is kept from the host's programs too.
  [[nodiscard]] bool hides_port(std::uint16_t port) const {
    return private_ && !moves_all_ && !opens_port(Transport::Tcp, port);
  }
  [[nodiscard]] bool has_names() const;
  [[nodiscard]] bool resolves_any_name() const;
  // Whether a rule asks for UDP by name, and whether one covers it at all.
  [[nodiscard]] bool names_udp() const;
  [[nodiscard]] bool covers_udp() const;
  // Whether names are to be resolved, yet queries cannot go straight to the name server.
  [[nodiscard]] bool steers_dns() const;

 private:
  template <class Parsed>
  struct Written {
    std::string text;
    Parsed parsed;
  };

  [[nodiscard]] bool denies(Transport transport, const Endpoint& peer) const;
  [[nodiscard]] bool closes_dns() const;
  // Whether `inner` would have a name looked up that one of our rules leaves closed.
  [[nodiscard]] bool would_open_dns(const NetRule& inner, const NetRule& own) const;
  [[nodiscard]] bool keeps_denials_of(const NetworkRules& ceiling) const;

  std::vector<Written<NetRule>> allow_;
  std::vector<NetRule> deny_;
  std::vector<Written<Ports>> allow_bind_;
  Ports deny_bind_;
  bool private_;
  bool moves_all_;
  bool local_;
  bool open_tcp_;  // by --disable net-tcp
  bool proxied_;   // a request's host must then be known to lead to its address
};

}  // namespace sandlock::rules
