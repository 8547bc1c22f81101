#include "broker/proxy/case.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace sandlock::broker {
namespace {

constexpr size_t kLongestTarget = 256;

std::string with_cure(std::string_view reason, const rules::Decision& decision) {
  if (!decision.remedy) return std::string(reason);
  std::vector<std::string> flag = decision.remedy->arguments();
  for (std::string& word : flag) word = shell_quote(word);
  return cat(reason, "; ", join(flag, " "), " permits it");
}

Objection objection_to(std::string target, std::string_view reason,
                       rules::Decision decision = rules::Decision::deny()) {
  // Nobody should be asked to allow what they cannot read whole.
  if (target.size() > kLongestTarget) {
    target = target.substr(0, kLongestTarget) + "...";
    decision.remedy.reset();
  }
  std::string told = cat("refused ", escape(target), ": ", with_cure(reason, decision));
  return {{"http", std::move(target)}, std::move(decision), std::move(told)};
}

std::optional<Objection> object_to_tunnel(const rules::Rules& rules, const Redirected& connection,
                                          const rules::Tunnel& tunnel) {
  const rules::Decision decision = rules.decide(tunnel);
  // Whoever opens the gateway itself opens all that lies behind it.
  if (decision.allowed() || (connection.is_open && decision.remedy)) return std::nullopt;
  const std::string target = HostPort{tunnel.host, tunnel.port}.text();
  const char* reason = decision.remedy ? "no rule opens it" : "--net-deny closes it";
  return Objection{{"connect", target},
                   decision,
                   cat("refused ", escape(target), ": ", with_cure(reason, decision))};
}

}  // namespace

std::optional<Objection> Case::hear(const rules::Rules& rules, const Redirected& connection,
                                    protocol::proxy::Ruling& ruling) const {
  const rules::HttpRules& http = rules.http();
  rules::Request request{
      query.method, query.host, query.port, {query.exact_path, query.loose_path}};
  const std::string target = http.as_rule(request);
  if (!query.fault.empty()) return objection_to(target, query.fault);

  if (connection.is_gateway) {
    auto objection = object_to_tunnel(rules, connection, {query.host, query.port});
    if (objection && !excused.contains(objection->key)) return objection;
    ruling.inspects = http.intercepts(query.host, query.port);
    if (!ruling.inspects || query.method == "CONNECT") return std::nullopt;
  } else if (query.host == connection.peer.ip.text()) {
    request.aliases = connection.names;
  } else if (std::ranges::count(connection.names, query.host) > 0) {
    request.aliases = {connection.peer.ip.text()};
  } else {
    return objection_to(target, cat("that name does not lead to ", connection.peer.ip.text()));
  }

  ruling.is_by_path = http.judges_paths();
  if (ruling.is_by_path && !query.doubt.empty()) {
    return objection_to(target, "it is ambiguous, since " + query.doubt);
  }
  if (const std::string* rule = http.denial_of(request)) {
    return objection_to(target, cat("--http-deny ", shell_quote(*rule), " covers it"));
  }
  if (const rules::Decision decision = rules.decide(request);
      !decision.allowed() && !excused.contains({"http", target})) {
    return objection_to(target, "no --http-allow rule covers it", decision);
  }
  std::vector<std::string> neighbours = connection.names;
  neighbours.push_back(connection.peer.ip.text());
  const rules::Entitlement entitled = http.entitlement(request, neighbours);
  if (!query.is_private && (entitled.auth || (entitled.swapped & query.carried) != 0)) {
    return objection_to(target, "a secret goes over plain HTTP only to loopback; use https");
  }
  ruling.swapped = entitled.swapped;
  ruling.masked = entitled.masked;
  ruling.auth = entitled.auth ? *entitled.auth + 1 : 0;
  return std::nullopt;
}

}  // namespace sandlock::broker
