#include "policy/http_rules.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "policy/net_rules.hpp"
#include "sandlock/error.hpp"

namespace sandlock {
namespace {

using Kind = ValueSource::Kind;

// Those that frame or route a request.
constexpr std::string_view kReservedHeaders =
    "connection content-length host keep-alive te trailer transfer-encoding upgrade";

bool is_word(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || marks.find(static_cast<char>(letter)) != marks.npos;
  });
}

// No error quotes the text, which may be the value itself by mistake.
ValueSource parse_source(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view kind = text.substr(0, colon);
  const std::string name(colon == std::string_view::npos ? "" : text.substr(colon + 1));
  if (kind == "env" && is_word(name, "_")) return {Kind::Variable, name};
  if (kind == "file" && !name.empty()) return {Kind::File, name};
  if (kind == "fd" && to_number<int>(name) > 2) return {Kind::Descriptor, name};
  throw PolicyError(
      "a value comes from env:VAR, file:PATH or fd:N with N above 2; it is never written out");
}

void parse_shape(std::string_view text, AuthRule& rule) {
  using enum AuthRule::Shape;
  const size_t colon = text.find(':');
  const std::string kind = lower(text.substr(0, colon));
  rule.parameter = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  if (kind == "bearer" && colon == std::string_view::npos) {
    rule.shape = Bearer;
  } else if (kind == "basic" && colon == text.rfind(':') && colon != std::string_view::npos) {
    rule.shape = Basic;
  } else if ((kind == "header" || kind == "apikey") && is_http_token(rule.parameter) &&
             std::ranges::count(words(kReservedHeaders), lower(rule.parameter)) == 0) {
    rule.shape = Header;
  } else if (kind == "query" && !rule.parameter.empty()) {
    rule.shape = Query;
  } else {
    throw PolicyError(quote(text) +
                      " is not bearer, basic:USER, header:NAME, apikey:NAME or query:KEY");
  }
}

std::string as_net_rule(const HostPort& place, const Policy& policy) {
  if (place.port) return "tcp://" + place.text();
  std::vector<std::string> ports;
  for (const std::uint16_t port : default_http_ports(policy)) ports.push_back(cat(port));
  return cat("tcp://", place.text(), ':', join(ports, ","));
}

void require_each_credential_used(const Policy& policy) {
  std::vector<std::string> declared;
  std::vector<std::string> used;
  declared.reserve(policy.credentials.size());
  used.reserve(policy.http_auth.size());
  for (const auto& text : policy.credentials) declared.push_back(parse_credential(text).name);
  for (const auto& text : policy.http_auth) used.push_back(parse_http_auth(text).credential);
  for (const std::string& name : used) {
    if (std::ranges::count(declared, name) > 0) continue;
    throw PolicyError(cat("--http-auth names a credential that no --credential NAME=env:VAR ",
                          "declares", suggestion(name, declared)));
  }
  for (const std::string& name : declared) {
    if (std::ranges::count(used, name) > 0) continue;
    throw PolicyError(cat("no --http-auth uses --credential ", name, "; add one, or remove it"));
  }
}

}  // namespace

std::optional<HostPort> HostPort::parse(std::string_view text) {
  HostPort place;
  if (const size_t colon = text.rfind(':'); colon != text.npos && !text.ends_with(']')) {
    place.port = to_number<std::uint16_t>(text.substr(colon + 1));
    if (place.port.value_or(0) == 0) return std::nullopt;
    text = text.substr(0, colon);
  }
  const bool in_brackets = text.starts_with('[') && text.ends_with(']');
  if (in_brackets) text = text.substr(1, text.size() - 2);
  if (in_brackets != (text.find(':') != text.npos)) return std::nullopt;
  if (const auto address = IpAddress::parse(text)) {
    place.host = address->text();
    return place;
  }
  place.host = lower(text.ends_with('.') ? text.substr(0, text.size() - 1) : text);
  const std::string name = place.host.starts_with("*.") ? place.host.substr(2) : place.host;
  if (text != "*" && !is_host_name(name)) return std::nullopt;
  return place;
}

std::optional<HostPort> HostPort::of_url(std::string_view url) {
  const size_t mark = url.find("://");
  const std::string scheme = lower(url.substr(0, mark));
  if (mark == url.npos || (scheme != "http" && scheme != "https")) return std::nullopt;
  url.remove_prefix(mark + 3);
  url = url.substr(0, url.find_first_of("/?#"));
  auto place = parse(url.substr(url.rfind('@') + 1));
  if (!place || place->host.starts_with('*')) return std::nullopt;
  if (!place->port) place->port = scheme == "http" ? kHttpPort : kHttpsPort;
  return place;
}

bool HostPort::covers(std::string_view real_host, std::uint16_t real_port) const {
  if (port.value_or(real_port) != real_port) return false;
  return host.starts_with('*') ? real_host.ends_with(std::string_view(host).substr(1))
                               : real_host == host;
}

std::string HostPort::text() const {
  const std::string shown = host.find(':') == std::string::npos ? host : cat('[', host, ']');
  return port ? cat(shown, ':', *port) : shown;
}

std::string KeptValue::label() const {
  return cat(is_variable ? "--secret " : "--credential ", name);
}

bool is_http_token(std::string_view text) {
  return is_word(text, "!#$%&'*+-.^_`|~");
}

HttpPattern parse_http_pattern(std::string_view text) {
  const auto wrong = [&](std::string_view why) {
    return PolicyError(cat(quote(text), " is not an HTTP rule: ", why));
  };
  const auto parts = words(text);
  if (parts.size() != 2 || (parts[0] != "*" && !is_word(parts[0], "-_"))) {
    throw wrong("write a method or '*', then a host and a path, as in 'GET example.com/docs/*'");
  }
  const size_t slash = parts[1].find('/');
  const auto place = HostPort::parse(parts[1].substr(0, slash));
  if (!place) throw wrong("write a host, *.domain, an IP or '*' before the path, with no scheme");
  HttpPattern pattern{std::string(parts[0]), *place};
  for (char& letter : pattern.method) letter = static_cast<char>(std::toupper(letter));
  std::string path(slash == std::string_view::npos ? "/*" : parts[1].substr(slash));
  if (path.find('*') < path.size() - 1) throw wrong("'*' can stand only at the end of its path");
  try {
    // The '*' stays until now, so that "/.*" is not taken for a folder.
    pattern.path = HttpPath::parse(path);
  } catch (const PolicyError& error) {
    throw wrong(error.what());
  }
  pattern.is_prefix = path.ends_with('*');
  for (std::string* reading : {&pattern.path.exact, &pattern.path.loose}) {
    if (pattern.is_prefix && reading->ends_with('*')) reading->pop_back();
  }
  return pattern;
}

SecretRule parse_secret(std::string_view text) {
  const size_t at = text.rfind('@');
  const size_t end = std::min(at, text.find('='));
  const std::string variable(text.substr(0, end));
  auto place = HostPort::parse(at == text.npos ? "" : text.substr(at + 1));
  if (!is_word(variable, "_") || !place || place->host == "*") {
    throw PolicyError(
        "write a variable's name and one host, as in API_KEY@api.example.com or "
        "KEY@localhost:8080");
  }
  if (!place->port) place->port = kHttpsPort;
  const ValueSource source = end == at ? ValueSource{Kind::Variable, variable}
                                       : parse_source(text.substr(end + 1, at - end - 1));
  return {{variable, source, /*is_variable=*/true}, *place};
}

KeptValue parse_credential(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == text.npos || !is_word(text.substr(0, equals), "_-.")) {
    throw PolicyError("write NAME=env:VAR, NAME=file:PATH or NAME=fd:N");
  }
  return {std::string(text.substr(0, equals)), parse_source(text.substr(equals + 1))};
}

AuthRule parse_http_auth(std::string_view text) {
  const auto parts = words(text);
  const std::string_view mode = parts.size() == 5 ? parts[4] : "replace";
  if (parts.size() < 4 || parts.size() > 5 || (mode != "replace" && mode != "add-only")) {
    throw PolicyError("write 'METHOD HOST/PATH* bearer NAME', and then 'add-only' if you wish");
  }
  AuthRule rule{.pattern = parse_http_pattern(cat(parts[0], ' ', parts[1])),
                .credential = std::string(parts[3]),
                .replaces = mode == "replace"};
  if (rule.pattern.place.host == "*") {
    throw PolicyError("with '*' for its host, anybody could receive the credential; name a host");
  }
  parse_shape(parts[2], rule);
  return rule;
}

bool is_override_header(std::string_view name) {
  constexpr std::string_view kOverrides =
      "x-forwarded-host x-http-method x-http-method-override x-method-override x-original-url "
      "x-rewrite-url";
  if (!name.starts_with('x') && !name.starts_with('X')) return false;
  std::string plain = lower(name);
  std::ranges::replace(plain, '_', '-');
  return std::ranges::count(words(kOverrides), plain) > 0;
}

std::vector<KeptValue> kept_values(const Policy& policy) {
  std::vector<KeptValue> values;
  const auto add = [&](const KeptValue& value) {
    const auto known = std::ranges::find(values, value.label(), &KeptValue::label);
    if (known != values.end() && known->source != value.source) {
      throw PolicyError(value.label() + " is given two sources; keep one");
    }
    if (known != values.end()) return;
    if (values.size() == kMostKeptValues) {
      throw PolicyError(cat("a sandbox has at most ", kMostKeptValues, " secrets and credentials"));
    }
    values.push_back(value);
  };
  for (const std::string& text : policy.secrets) add(parse_secret(text).value);
  for (const std::string& text : policy.credentials) add(parse_credential(text));
  return values;
}

std::vector<std::uint16_t> default_http_ports(const Policy& policy) {
  if (policy.http_ports.empty()) return {kHttpPort, kHttpsPort};
  std::vector<std::uint16_t> ports;
  ports.reserve(policy.http_ports.size());
  for (const std::uint64_t port : policy.http_ports) ports.push_back(port);
  return ports;
}

std::vector<std::string> hosts_opened_for_http(const Policy& policy) {
  std::vector<std::string> rules;
  rules.reserve(policy.secrets.size() + policy.http_allow.size());
  for (const std::string& text : policy.secrets) {
    rules.push_back(as_net_rule(parse_secret(text).place, policy));
  }
  for (const std::string& text : policy.http_allow) {
    rules.push_back(as_net_rule(parse_http_pattern(text).place, policy));
  }
  return rules;
}

std::vector<std::string> hosts_opened_by_denials(const Policy& policy) {
  if (!policy.http_allow.empty() || !policy.secrets.empty()) return {};
  if (!policy.net_deny.empty()) return {"*"};
  if (policy.http_deny.empty()) return {};
  std::vector<std::string> rules{as_net_rule({"*"}, policy)};
  for (const std::string& text : policy.http_deny) {
    const HostPort place = parse_http_pattern(text).place;
    if (place.port) rules.push_back(as_net_rule(place, policy));
  }
  return rules;
}

std::vector<std::string> ports_opened_by_denials(const Policy& policy) {
  const bool names_loopback =
      policy.net_local || policy.net_private || policy.port_remap || !policy.publish.empty();
  if (policy.net_deny_bind.empty() || names_loopback) return {};
  return {"*"};
}

std::vector<std::string> requests_opened_for_secrets(const Policy& policy) {
  std::vector<std::string> rules;
  if (policy.http_allow.empty()) return rules;
  for (const std::string& text : policy.secrets) {
    const HostPort place = parse_secret(text).place;
    const auto names_it = [&](const std::string& allowed) {
      const HostPort named = parse_http_pattern(allowed).place;
      return named.covers(place.host, place.port.value_or(0)) ||
             place.covers(named.host, named.port.value_or(place.port.value_or(0)));
    };
    if (std::ranges::none_of(policy.http_allow, names_it)) {
      rules.push_back(cat("* ", place.text(), "/*"));
    }
  }
  return rules;
}

void validate_http(const Policy& policy) {
  if (policy.http_ca.has_value() != policy.http_key.has_value()) {
    throw PolicyError("--http-ca and --http-key go together; give both, or neither");
  }
  if (!has_http_rules(policy) && (!policy.http_ports.empty() || !policy.http_auth.empty())) {
    throw PolicyError("--http-port and --http-auth need an --http-allow or --http-deny rule");
  }
  require_each_credential_used(policy);
  if (!needs_proxy(policy)) {
    if (!policy.http_ca && !policy.http_ca_out && policy.http_inject_ca.empty()) return;
    throw PolicyError(
        "--http-ca, --http-ca-out and --http-inject-ca need --secret or an HTTP rule");
  }
  if (std::ranges::count(policy.disable, "net-tcp") > 0) {
    throw PolicyError("with --disable net-tcp nothing would pass the proxy; use --net-allow '*'");
  }
  for (const KeptValue& value : kept_values(policy)) {
    const auto sets_it = [&](const std::string& text) {
      return text.starts_with(value.name + '=');
    };
    if (value.is_variable && std::ranges::any_of(policy.env, sets_it)) {
      throw PolicyError(cat(value.label(), " cannot be set by --env, which `inspect` shows; ",
                            "put it in sandlock's own environment"));
    }
  }
}

}  // namespace sandlock
