#include "rules/http.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace sandlock::rules {
namespace {

bool path_is(const std::string& path, const std::string& pattern, bool is_prefix) {
  return is_prefix ? path.starts_with(pattern) : path == pattern;
}

// However a server reads it.
bool surely_matches(const HttpPattern& pattern, const Request& request) {
  return (pattern.method == "*" || pattern.method == request.method) &&
         pattern.place.covers(request.host, request.port) &&
         path_is(request.path.exact, pattern.path.exact, pattern.is_prefix) &&
         path_is(request.path.loose, pattern.path.loose, pattern.is_prefix);
}

// Many servers ignore case and a final slash.
bool may_match(const HttpPattern& pattern, const Request& request) {
  const auto as_folder = [](const std::string& path) {
    return lower(path) + (path.ends_with('/') ? "" : "/");
  };
  const auto covers_path = [&](const std::string& path, const std::string& wanted) {
    return path_is(as_folder(path), pattern.is_prefix ? lower(wanted) : as_folder(wanted),
                   pattern.is_prefix);
  };
  const auto covers_host = [&](const std::string& host) {
    return pattern.place.covers(host, request.port);
  };
  return (pattern.method == "*" || pattern.method == request.method) &&
         (covers_host(request.host) || std::ranges::any_of(request.aliases, covers_host)) &&
         (covers_path(request.path.exact, pattern.path.exact) ||
          covers_path(request.path.loose, pattern.path.loose));
}

}  // namespace

HttpRules::HttpRules(const Policy& policy, bool is_literal) {
  if (!needs_proxy(policy)) return;
  default_ports_ = default_http_ports(policy);
  if (has_http_rules(policy)) filtered_ports_ = default_ports_;
  const auto filtered = [&](HttpPattern pattern) {
    if (pattern.place.port) filtered_ports_.push_back(*pattern.place.port);
    return pattern;
  };
  for (const auto& text : policy.http_allow) allow_.push_back(filtered(parse_http_pattern(text)));
  for (const auto& text : policy.http_deny) {
    deny_.push_back({text, filtered(parse_http_pattern(text))});
  }
  if (!is_literal) {
    for (const std::string& text : requests_opened_for_secrets(policy)) {
      allow_.push_back(parse_http_pattern(text));
    }
  }

  const std::vector<KeptValue> values = kept_values(policy);
  const auto add_receiver = [&](const HostPort& place, const KeptValue& value) {
    const auto found = std::ranges::find(values, value.label(), &KeptValue::label);
    if (found == values.end()) return;
    receivers_.push_back({place, std::uint64_t{1} << (found - values.begin()), value.is_variable});
  };
  for (const std::string& text : policy.secrets) {
    const SecretRule secret = parse_secret(text);
    add_receiver(secret.place, secret.value);
  }
  for (const std::string& text : policy.http_auth) {
    const AuthRule rule = parse_http_auth(text);
    auth_.push_back(filtered(rule.pattern));
    add_receiver(rule.pattern.place, {rule.credential});
  }
}

const std::string* HttpRules::denial_of(const Request& request) const {
  const auto found = std::ranges::find_if(
      deny_, [&](const Denied& denied) { return may_match(denied.pattern, request); });
  return found == deny_.end() ? nullptr : &found->text;
}

Decision HttpRules::decide(const Request& request) const {
  if (denial_of(request) != nullptr) return Decision::deny();
  const auto permits = [&](const HttpPattern& rule) { return surely_matches(rule, request); };
  if (allow_.empty() || std::ranges::any_of(allow_, permits)) return Decision::allow();
  // In a rule, a '*' would cover more than this request.
  const std::string rule = as_rule(request);
  if (rule.find('*') != std::string::npos) return Decision::deny();
  return Decision::deny(Remedy{"http_allow", rule});
}

std::string HttpRules::as_rule(const Request& request) const {
  HostPort place{request.host};
  if (std::ranges::count(default_ports_, request.port) == 0) place.port = request.port;
  return cat(request.method, ' ', place.text(), request.path.exact);
}

Entitlement HttpRules::entitlement(const Request& request,
                                   std::span<const std::string> neighbours) const {
  Entitlement entitled;
  for (const Receiver& receiver : receivers_) {
    const auto is_it = [&](const std::string& host) {
      return receiver.place.covers(host, request.port);
    };
    if (is_it(request.host) && receiver.is_swapped) entitled.swapped |= receiver.value;
    if (is_it(request.host) || std::ranges::any_of(neighbours, is_it))
      entitled.masked |= receiver.value;
  }
  const auto first = std::ranges::find_if(
      auth_, [&](const HttpPattern& rule) { return surely_matches(rule, request); });
  if (first != auth_.end()) entitled.auth = first - auth_.begin();
  return entitled;
}

bool HttpRules::filters(std::uint16_t port) const {
  return std::ranges::count(filtered_ports_, port) > 0;
}

bool HttpRules::sends_values_to_loopback(std::uint16_t port) const {
  return std::ranges::any_of(receivers_, [&](const Receiver& receiver) {
    const auto& [host, named_port] = receiver.place;
    const auto address = IpAddress::parse(host);
    const bool is_local = address ? address->is_loopback() : host.ends_with("localhost");
    return is_local && (named_port ? named_port == port : filters(port));
  });
}

bool HttpRules::intercepts(const std::string& host, std::uint16_t port) const {
  return filters(port) || std::ranges::any_of(receivers_, [&](const Receiver& receiver) {
           return receiver.is_swapped && receiver.place.covers(host, port);
         });
}

}  // namespace sandlock::rules
