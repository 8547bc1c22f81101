#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/learn/inference.hpp"
#include "supervisor/explain/sensitive.hpp"

namespace sandlock::learn {
namespace {

bool is_local(const IpAddress& address) {
  return address.is_loopback() || address.is_unspecified();
}

bool is_own_server(const SocketUses& uses, const Endpoint& peer) {
  return is_local(peer.address) && std::ranges::any_of(uses.served, [&](const Endpoint& own) {
           return own.transport == peer.transport && own.port == peer.port;
         });
}

// `name` is empty if the address was not looked up.
bool is_allowed(const Policy& known, const Endpoint& peer, const std::string& name) {
  if (known.net_allow.empty()) return !known.net_deny.empty();
  return std::ranges::any_of(known.net_allow, [&](const std::string& text) {
    const NetRule rule = parse_net_rule(text);
    return rule.covers(peer.transport, peer.port) &&
           (name.empty() ? rule.matches_address(peer.address) : rule.matches_name(name));
  });
}

std::string rule_for(const Endpoint& peer, const std::string& name) {
  IpAddress address = peer.address;
  if (address.is_unspecified()) {
    address = IpAddress::parse(address.is_v4() ? "127.0.0.1" : "::1").value_or(address);
  }
  const std::string literal = address.is_v4() ? address.text() : cat('[', address.text(), ']');
  return cat(peer.transport == Transport::Tcp ? "tcp://" : "udp://", name.empty() ? literal : name,
             ':', peer.port);
}

bool may_bind(const Policy& known, std::uint16_t port) {
  if (known.net_allow_bind.empty()) return !known.net_deny_bind.empty();
  return std::ranges::any_of(known.net_allow_bind, [&](const std::string& ports) {
    return parse_ports(ports).contains(port);
  });
}

void infer_unix(const SocketUses& uses, const Policy& known, Lesson& lesson) {
  profile::Entry entry{"network.unix_allow"};
  for (const std::string& path : uses.unix_reached) {
    const auto same = [&](const std::string& allowed) { return real_path(allowed) == path; };
    if (path.starts_with('@')) {
      lesson.notes.insert(cat("left out: no grant opens the abstract socket ", quote(path)));
    } else if (std::ranges::none_of(known.unix_allow, same)) {
      // An agent's socket moves with each login, and a daemon may be down.
      const auto agent = environment("SSH_AUTH_SOCK");
      const std::string value = agent && same(*agent) ? "\"${SSH_AUTH_SOCK}\"" : path_value(path);
      entry.values.push_back(cat("{ path = ", value, ", optional = true }"));
      lesson.notes.insert(
          cat("sensitive: ", quote(path), " opens ", explain::socket_sensitivity(path)));
    }
  }
  lesson.entries.push_back(std::move(entry));
}

}  // namespace

void infer_sockets(const SocketUses& uses, const Policy& known, Lesson& lesson) {
  bool local = false;
  std::set<std::string> rules;
  for (const Endpoint& peer : uses.reached) {
    if (is_own_server(uses, peer)) {
      local = true;
      continue;
    }
    const auto named = uses.names.find(peer.address);
    for (const auto& name : named != uses.names.end() ? named->second : std::set<std::string>{""}) {
      if (!is_allowed(known, peer, name)) rules.insert(profile::toml_string(rule_for(peer, name)));
    }
  }
  std::set<std::string> ports;
  for (const Endpoint& own : uses.served) {
    if (own.address.is_loopback()) {
      local = true;
    } else if (!may_bind(known, own.port)) {
      ports.insert(uses.served_on_any_port.contains(own) ? "\"*\"" : cat(own.port));
    }
  }
  lesson.entries.push_back({"network.allow", {rules.begin(), rules.end()}});
  lesson.entries.push_back({"network.allow_bind", {ports.begin(), ports.end()}});
  if (local && !known.net_local) lesson.entries.push_back({"network.local", {"true"}, false});
  infer_unix(uses, known, lesson);
}

}  // namespace sandlock::learn
