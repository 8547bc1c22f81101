// HTTP rules, secrets and credentials as data. The parsers throw PolicyError.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/http_path.hpp"
#include "sandlock/policy.hpp"

namespace sandlock {

inline constexpr std::uint16_t kHttpPort = 80;
inline constexpr std::uint16_t kHttpsPort = 443;

struct HostPort {
  // "*", "*.domain", a name in lower case, or an address as IpAddress writes it.
  std::string host;
  std::optional<std::uint16_t> port;

  // HOST[:PORT], with IPv6 in brackets. Nothing if it is not one.
  static std::optional<HostPort> parse(std::string_view text);
  // Where an http:// or https:// URL leads.
  static std::optional<HostPort> of_url(std::string_view url);

  // Whether this, as a rule, covers a real host and port.
  [[nodiscard]] bool covers(std::string_view real_host, std::uint16_t real_port) const;
  [[nodiscard]] std::string text() const;
  bool operator==(const HostPort&) const = default;
};

// METHOD HOST[:PORT][/PATH[*]]
struct HttpPattern {
  std::string method;  // or "*"
  HostPort place;
  HttpPath path;
  bool is_prefix = false;
};

// Where the supervisor finds a value.
struct ValueSource {
  enum class Kind : std::uint8_t { Variable, File, Descriptor };

  Kind kind = Kind::Variable;
  std::string name;

  bool operator==(const ValueSource&) const = default;
};

// A value that is kept from the sandbox.
struct KeptValue {
  std::string name;
  ValueSource source;
  bool is_variable = false;  // `name` holds its placeholder inside

  [[nodiscard]] std::string label() const;
};

// VAR[=SOURCE]@HOST[:PORT]
struct SecretRule {
  KeptValue value;
  HostPort place;  // it always has a port
};

// METHOD HOST/PATH SHAPE NAME [replace|add-only]
struct AuthRule {
  enum class Shape : std::uint8_t { Bearer, Basic, Header, Query };

  HttpPattern pattern;
  Shape shape = Shape::Bearer;
  std::string parameter;  // the user, the header or the query's key
  std::string credential;
  bool replaces = true;
};

inline constexpr size_t kMostKeptValues = 64;

// Whether it can name a header or a method.
bool is_http_token(std::string_view text);
// Whether some servers obey a header of this name in place of the request line.
bool is_override_header(std::string_view name);
HttpPattern parse_http_pattern(std::string_view text);
SecretRule parse_secret(std::string_view text);
KeptValue parse_credential(std::string_view text);
AuthRule parse_http_auth(std::string_view text);

inline bool has_http_rules(const Policy& policy) {
  return !policy.http_allow.empty() || !policy.http_deny.empty();
}
inline bool needs_proxy(const Policy& policy) {
  return has_http_rules(policy) || !policy.secrets.empty();
}
// Each once. The supervisor, the rules and the proxy know a value by its place in this list.
std::vector<KeptValue> kept_values(const Policy& policy);
// The ports of the rules that name none.
std::vector<std::uint16_t> default_http_ports(const Policy& policy);
// The network rules that open the hosts of --secret and --http-allow.
std::vector<std::string> hosts_opened_for_http(const Policy& policy);
// The network rules that stand if `net_allow` is empty: a list of denials alone opens the rest.
std::vector<std::string> hosts_opened_by_denials(const Policy& policy);
// The same for --net-allow-bind.
std::vector<std::string> ports_opened_by_denials(const Policy& policy);
// The HTTP rules that keep each secret's host open, where --http-allow names only other hosts.
std::vector<std::string> requests_opened_for_secrets(const Policy& policy);
// Throws PolicyError for a combination of these options that cannot work.
void validate_http(const Policy& policy);

}  // namespace sandlock
