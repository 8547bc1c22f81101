#include "rules/network.hpp"

#include <algorithm>
#include <iterator>

#include "base/text.hpp"
#include "policy/http_rules.hpp"

namespace sandlock::rules {
namespace {

constexpr std::uint16_t kDnsPort = 53;

bool is_wildcard(const NetRule& rule) {
  return rule.name.starts_with('*');
}

bool covers_every_host(const NetRule& rule) {
  return rule.name.empty() && !rule.subnet;
}

bool reaches(const NetRule& rule, const Connect& access, const Endpoint& peer) {
  if (!rule.covers(access.transport, peer.port)) return false;
  if (rule.name.empty()) return rule.matches_address(peer.ip);
  // Whoever can add a name under a wildcard could otherwise point it into this network.
  if (is_wildcard(rule) && !peer.ip.is_public()) return false;
  return std::ranges::any_of(access.names,
                             [&](const std::string& name) { return rule.matches_name(name); });
}

template <class Test>
bool every_port(const Ports& ports, const Test& test) {
  for (const auto& [first, last] : ports.ranges) {
    for (unsigned port = std::max<unsigned>(first, 1); port <= last; ++port) {
      if (!test(static_cast<std::uint16_t>(port))) return false;
    }
  }
  return true;
}

bool hosts_within(const NetRule& inner, const NetRule& outer) {
  if (outer.subnet) {
    return inner.subnet && inner.subnet->bits >= outer.subnet->bits &&
           outer.subnet->contains(inner.subnet->base);
  }
  // An exact name opens private addresses, which a wildcard does not.
  return outer.name.empty() || outer.name == inner.name ||
         (is_wildcard(inner) && outer.matches_name(inner.name));
}

bool rule_within(const NetRule& inner, const NetRule& outer) {
  return (!outer.transport || outer.transport == inner.transport) && hosts_within(inner, outer) &&
         every_port(inner.ports, [&](std::uint16_t port) { return outer.ports.contains(port); });
}

}  // namespace

std::string Connect::as_rule() const {
  const Endpoint reached = peer.as_peer();
  const bool by_name = !names.empty() && !reached.ip.is_loopback();
  return cat(transport == Transport::Udp ? "udp://" : "",
             by_name ? cat(names.front(), ':', reached.port) : reached.text());
}

NetworkRules::NetworkRules(const Policy& policy, bool is_literal)
    : private_(!policy.net_local &&
               (policy.net_private || policy.port_remap || !policy.publish.empty())),
      moves_all_(policy.port_remap),
      local_(policy.net_local || private_),
      open_tcp_(std::ranges::count(policy.disable, "net-tcp") > 0),
      proxied_(needs_proxy(policy)) {
  const auto open = [&](const std::vector<std::string>& rules) {
    for (const std::string& text : rules) allow_.push_back({text, parse_net_rule(text)});
  };
  open(policy.net_allow.empty() && !is_literal ? hosts_opened_by_denials(policy)
                                               : policy.net_allow);
  open(hosts_opened_for_http(policy));
  if (open_tcp_) open({"tcp://*"});
  for (const std::string& text : policy.net_deny) deny_.push_back(parse_net_rule(text));
  for (const std::string& text : policy.net_allow_bind.empty() && !is_literal
                                     ? ports_opened_by_denials(policy)
                                     : policy.net_allow_bind) {
    allow_bind_.push_back({text, parse_ports(text)});
  }
  for (const std::string& text : policy.net_deny_bind) {
    std::ranges::copy(parse_ports(text).ranges, std::back_inserter(deny_bind_.ranges));
  }
}

bool NetworkRules::denies(Transport transport, const Endpoint& peer) const {
  return std::ranges::any_of(deny_, [&](const NetRule& rule) {
    return rule.covers(transport, peer.port) && rule.matches_address(peer.ip);
  });
}

Decision NetworkRules::decide(const Connect& access) const {
  const Endpoint peer = access.peer.as_peer();
  // The denials are about the host's loopback.
  if (private_ && access.own_listener && peer.ip.is_loopback()) return Decision::allow();
  if (denies(access.transport, access.peer) || denies(access.transport, peer)) {
    return Decision::deny();
  }
  const auto opens = [&](const auto& rule) { return reaches(rule.parsed, access, peer); };
  if (std::ranges::any_of(allow_, opens) ||
      (local_ && access.own_listener && peer.ip.is_loopback())) {
    return Decision::allow();
  }
  return Decision::deny(Remedy{"net_allow", access.as_rule()});
}

bool NetworkRules::opens_port(Transport transport, std::uint16_t port) const {
  const auto holds = [&](const auto& ports) { return ports.parsed.contains(port); };
  return !deny_bind_.contains(port) &&
         (std::ranges::any_of(allow_bind_, holds) || (open_tcp_ && transport == Transport::Tcp));
}

Decision NetworkRules::decide(const Listen& access) const {
  const auto& [ip, port] = access.local;
  if (deny_bind_.contains(port)) return Decision::deny();
  // The broker keeps a server that names no address to loopback, unless its port is open.
  const bool is_local = ip.is_loopback() || ip.is_unspecified();
  if (opens_port(access.transport, port) || (local_ && is_local)) return Decision::allow();
  if (is_local) return Decision::deny(Remedy{"net_local", "true"});
  return Decision::deny(Remedy{"net_allow_bind", port == 0 ? "*" : cat(port)});
}

Decision NetworkRules::decide(const Bind& access) const {
  // Clients bind to port 0 too. For TCP that receives nothing until it listens.
  const bool client = connects() || (local_ && access.transport == Transport::Tcp);
  if (client && access.local.port == 0) return Decision::allow();
  return decide(Listen{access.transport, access.local});
}

// The supervisor makes the queries, so no other denial stops them.
bool NetworkRules::closes_dns() const {
  return std::ranges::any_of(deny_, [](const NetRule& rule) {
    return covers_every_host(rule) && !rule.transport && rule.ports.contains(kDnsPort);
  });
}

bool NetworkRules::would_open_dns(const NetRule& inner, const NetRule& own) const {
  return !inner.name.empty() && covers_every_host(own) && closes_dns();
}

Decision NetworkRules::decide(const Resolve& access) const {
  const bool allowed = std::ranges::any_of(allow_, [&](const auto& rule) {
    return rule.parsed.matches_name(access.name) ||
           (covers_every_host(rule.parsed) && !closes_dns());
  });
  return allowed ? Decision::allow() : Decision::deny(Remedy{"net_allow", access.name});
}

Decision NetworkRules::decide(const Tunnel& access) const {
  if (const auto ip = IpAddress::parse(access.host)) {
    return decide(Connect{Transport::Tcp, {*ip, access.port}});
  }
  const auto has_port = [&](const NetRule& rule) {
    return rule.covers(Transport::Tcp, access.port);
  };
  if (std::ranges::any_of(
          deny_, [&](const auto& rule) { return has_port(rule) && covers_every_host(rule); })) {
    return Decision::deny();
  }
  // Any name could lead to a denied address, so then only those that a rule names are open.
  const bool is_any_name_safe = std::ranges::none_of(deny_, has_port);
  const auto opens = [&](const NetRule& rule) {
    return has_port(rule) &&
           (rule.matches_name(access.host) || (is_any_name_safe && covers_every_host(rule)));
  };
  if (std::ranges::any_of(allow_, opens, &Written<NetRule>::parsed)) return Decision::allow();
  return Decision::deny(Remedy{"net_allow", cat(access.host, ':', access.port)});
}

bool NetworkRules::keeps_denials_of(const NetworkRules& ceiling) const {
  const auto is_kept = [&](const NetRule& denial) {
    return std::ranges::any_of(deny_, [&](const NetRule& own) { return rule_within(denial, own); });
  };
  const auto stays_closed = [&](std::uint16_t port) {
    return deny_bind_.contains(port) || !(local_ || opens_port(Transport::Tcp, port));
  };
  return (!connects() || std::ranges::all_of(ceiling.deny_, is_kept)) &&
         every_port(ceiling.deny_bind_, stays_closed);
}

Decision NetworkRules::within(const NetworkRules& ceiling) const {
  if (open_tcp_ && !ceiling.open_tcp_) return Decision::deny(Remedy{"disable", "net-tcp"});
  if (private_ && !ceiling.local_) return Decision::deny(Remedy{"net_private", "true"});
  if (local_ && !private_ && (!ceiling.local_ || ceiling.private_))
    return Decision::deny(Remedy{"net_local", "true"});
  for (const auto& rule : allow_) {
    const auto holds_it = [&](const auto& outer) {
      return rule_within(rule.parsed, outer.parsed) &&
             !ceiling.would_open_dns(rule.parsed, outer.parsed);
    };
    if (std::ranges::none_of(ceiling.allow_, holds_it)) {
      return Decision::deny(Remedy{"net_allow", rule.text});
    }
  }
  for (const auto& ports : allow_bind_) {
    const auto is_open_there = [&](std::uint16_t port) {
      return deny_bind_.contains(port) || ceiling.opens_port(Transport::Udp, port);
    };
    if (!every_port(ports.parsed, is_open_there)) {
      return Decision::deny(Remedy{"net_allow_bind", ports.text});
    }
  }
  return keeps_denials_of(ceiling) ? Decision::allow() : Decision::deny();
}

std::vector<std::string> NetworkRules::narrowed_to(const std::string& host) const {
  const NetRule wanted = parse_net_rule(host);
  std::vector<std::string> narrowed;
  for (const auto& [text, outer] : allow_) {
    if (!hosts_within(wanted, outer) || would_open_dns(wanted, outer)) continue;
    std::vector<std::string> ports;
    ports.reserve(outer.ports.ranges.size());
    for (const auto& [first, last] : outer.ports.ranges) {
      ports.push_back(cat(std::max<int>(first, 1), '-', last));
    }
    const char* scheme = outer.transport == Transport::Tcp ? "tcp://" : "udp://";
    narrowed.push_back(cat(outer.transport ? scheme : "", host, ':', join(ports, ",")));
  }
  return narrowed;
}

bool NetworkRules::may_reach(std::uint16_t port) const {
  return std::ranges::any_of(
      allow_, [&](const auto& rule) { return rule.parsed.covers(Transport::Tcp, port); });
}

bool NetworkRules::has_names() const {
  return proxied_ ||
         std::ranges::any_of(allow_, [](const auto& rule) { return !rule.parsed.name.empty(); });
}

bool NetworkRules::resolves_any_name() const {
  return std::ranges::any_of(allow_,
                             [](const auto& rule) { return covers_every_host(rule.parsed); });
}

bool NetworkRules::names_udp() const {
  return std::ranges::any_of(
      allow_, [](const auto& rule) { return rule.parsed.transport == Transport::Udp; });
}

bool NetworkRules::covers_udp() const {
  return std::ranges::any_of(
      allow_, [](const auto& rule) { return rule.parsed.transport != Transport::Tcp; });
}

bool NetworkRules::steers_dns() const {
  const auto covers_dns = [](const NetRule& rule) { return rule.covers(Transport::Udp, kDnsPort); };
  const auto needs_our_resolver = [&](const auto& rule) {
    return covers_every_host(rule.parsed) && !covers_dns(rule.parsed);
  };
  return has_names() || std::ranges::any_of(deny_, covers_dns) ||
         std::ranges::any_of(allow_, needs_our_resolver);
}

}  // namespace sandlock::rules
