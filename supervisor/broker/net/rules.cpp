#include "supervisor/broker/net/rules.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace sandlock::supervisor {
namespace {

constexpr size_t kMostSightings = 4096;
// How long an address stays open after its name has moved, for programs that cache.
constexpr auto kLinger = std::chrono::minutes(5);

Ports parse_all(const std::vector<std::string>& lists) {
  Ports all;
  for (const std::string& list : lists) {
    std::ranges::move(parse_ports(list).ranges, std::back_inserter(all.ranges));
  }
  return all;
}

}  // namespace

NetworkRules::NetworkRules(const Policy& policy)
    : allow_bind_(parse_all(policy.net_allow_bind)),
      deny_bind_(parse_all(policy.net_deny_bind)),
      open_tcp_(std::ranges::count(policy.disable, "net-tcp") > 0) {
  for (const std::string& rule : policy.net_allow) allow_.push_back(parse_net_rule(rule));
  for (const std::string& rule : policy.net_deny) deny_.push_back(parse_net_rule(rule));
  if (allow_.empty() && !deny_.empty()) allow_.push_back(parse_net_rule("*"));
  if (policy.net_allow_bind.empty() && !policy.net_deny_bind.empty())
    allow_bind_ = parse_ports("*");
  if (open_tcp_) allow_.push_back(parse_net_rule("tcp://*"));
}

bool NetworkRules::has_names() const {
  return std::ranges::any_of(allow_, [](const NetRule& rule) { return !rule.name.empty(); });
}

bool NetworkRules::names_udp() const {
  return std::ranges::count(allow_, Transport::Udp, &NetRule::transport) > 0;
}

bool NetworkRules::has_transport(Transport transport) const {
  return std::ranges::any_of(
      allow_, [&](const NetRule& rule) { return rule.transport.value_or(transport) == transport; });
}

bool NetworkRules::denies(Transport transport, const Endpoint& target) const {
  return std::ranges::any_of(deny_, [&](const NetRule& rule) {
    return rule.covers(transport, target.port) && rule.matches_address(target.ip);
  });
}

bool NetworkRules::allows(Transport transport, const Endpoint& target) const {
  std::optional<std::vector<std::string>> names;
  return std::ranges::any_of(allow_, [&](const NetRule& rule) {
    if (!rule.covers(transport, target.port)) return false;
    if (rule.name.empty()) return rule.matches_address(target.ip);
    // Whoever can add a name under a wildcard could otherwise point it into this network.
    if (rule.name.starts_with('*') && !target.ip.is_public()) return false;
    if (!names) names = names_of(target.ip);
    return std::ranges::any_of(*names, [&](const auto& name) { return rule.matches_name(name); });
  });
}

bool NetworkRules::opens_port(Transport transport, std::uint16_t port) const {
  return !denies_port(port) &&
         (allow_bind_.contains(port) || (open_tcp_ && transport == Transport::Tcp));
}

bool NetworkRules::may_resolve(std::string_view name) const {
  return std::ranges::any_of(allow_, [&](const NetRule& rule) {
    return rule.matches_name(name) || (rule.name.empty() && !rule.subnet);
  });
}

void NetworkRules::learn(const std::string& name, std::span<const IpAddress> addresses) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  for (const IpAddress& address : addresses) {
    std::erase_if(sightings_, [&](const Sighting& old) {
      const bool replaced = old.address.is_v4() == address.is_v4() && now - old.time > kLinger;
      return old.name == name && (old.address == address || replaced);
    });
    sightings_.push_front({name, address, now});
  }
  if (sightings_.size() > kMostSightings) sightings_.resize(kMostSightings);
}

std::vector<std::string> NetworkRules::names_of(const IpAddress& address) const {
  std::vector<std::string> names;
  {
    const std::lock_guard lock(mutex_);
    for (const Sighting& sighting : sightings_) {
      if (sighting.address == address) names.push_back(sighting.name);
    }
  }
  const std::string hosts = read_file("/etc/hosts").value_or("");
  for (const std::string_view line : split(hosts, '\n')) {
    const auto fields = words(line.substr(0, line.find('#')));
    if (fields.empty() || IpAddress::parse(fields.front()) != address) continue;
    for (const std::string_view name : std::span(fields).subspan(1)) names.push_back(lower(name));
  }
  return names;
}

}  // namespace sandlock::supervisor
