#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/learn/inference.hpp"
#include "explain/sensitive.hpp"
#include "rules/rules.hpp"

namespace sandlock::learn {
namespace {

bool is_local(const IpAddress& address) {
  return address.is_loopback() || address.is_unspecified();
}

bool is_own_server(const SocketUses& uses, const InetUse& peer) {
  return is_local(peer.address) && std::ranges::any_of(uses.served, [&](const InetUse& own) {
           return own.transport == peer.transport && own.port == peer.port;
         });
}

// `name` is empty if the address was not looked up.
rules::Decision decide_peer(const rules::Rules& known, const InetUse& peer,
                            const std::string& name) {
  rules::Connect access{peer.transport, {peer.address, peer.port}};
  if (!name.empty()) access.names.push_back(name);
  const rules::Decision decision = known.decide(access);
  return decision.allowed() && !name.empty() ? known.decide(rules::Resolve{name}) : decision;
}

// Narrower than the rules' own remedy, which leaves the transport open for TCP.
std::string rule_for(const InetUse& peer, const std::string& name) {
  const Endpoint endpoint = Endpoint{peer.address, peer.port}.as_peer();
  return cat(peer.transport == Transport::Tcp ? "tcp://" : "udp://",
             name.empty() ? endpoint.text() : cat(name, ':', peer.port));
}

rules::Rules compile_known(const Policy& known) {
  rules::ResolvedPaths paths;
  for (const std::string& path : known.unix_allow) {
    paths.sockets.push_back(real_path(path).value_or(path));
  }
  return rules::Rules(known, std::move(paths));
}

void infer_unix(const SocketUses& uses, const rules::Rules& known, Lesson& lesson) {
  profile::Entry entry{"network.unix_allow"};
  for (const std::string& path : uses.unix_reached) {
    if (known.decide(rules::UnixConnect{path}).allowed()) continue;
    if (path.starts_with('@')) {
      lesson.notes.insert(cat("left out: no grant opens the abstract socket ", quote(path)));
    } else {
      // An agent's socket moves with each login, and a daemon may be down.
      const auto agent = environment("SSH_AUTH_SOCK");
      const std::string value =
          agent && real_path(*agent) == path ? "\"${SSH_AUTH_SOCK}\"" : path_value(path);
      entry.values.push_back(cat("{ path = ", value, ", optional = true }"));
      lesson.notes.insert(
          cat("sensitive: ", quote(path), " opens ", explain::socket_sensitivity(path)));
    }
  }
  lesson.entries.push_back(std::move(entry));
}

}  // namespace

void infer_sockets(const SocketUses& uses, const Policy& known, Lesson& lesson) {
  const rules::Rules compiled = compile_known(known);
  // Whether a rule has to be added. Where the profile forbids it outright, none would help.
  const auto is_lacking = [&](const rules::Decision& decision, const std::string& what) {
    if (!decision.allowed() && !decision.remedy) {
      lesson.notes.insert(cat("left out: the profile denies ", what));
    }
    return decision.remedy.has_value();
  };
  bool local = false;
  std::set<std::string> hosts;
  for (const InetUse& peer : uses.reached) {
    if (is_own_server(uses, peer)) {
      local = true;
      continue;
    }
    const auto named = uses.names.find(peer.address);
    for (const auto& name : named != uses.names.end() ? named->second : std::set<std::string>{""}) {
      const std::string rule = rule_for(peer, name);
      if (is_lacking(decide_peer(compiled, peer, name), rule))
        hosts.insert(profile::toml_string(rule));
    }
  }
  std::set<std::string> ports;
  for (const InetUse& own : uses.served) {
    if (own.address.is_loopback()) {
      local = true;
    } else if (is_lacking(compiled.decide(rules::Listen{own.transport, {own.address, own.port}}),
                          cat("listening on port ", own.port))) {
      ports.insert(uses.served_on_any_port.contains(own) ? "\"*\"" : cat(own.port));
    }
  }
  lesson.entries.push_back({"network.allow", {hosts.begin(), hosts.end()}});
  lesson.entries.push_back({"network.allow_bind", {ports.begin(), ports.end()}});
  if (local && !compiled.network().is_local())
    lesson.entries.push_back({"network.local", {"true"}, false});
  infer_unix(uses, compiled, lesson);
}

}  // namespace sandlock::learn
