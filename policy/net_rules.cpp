#include "policy/net_rules.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "policy/lacking.hpp"
#include "sandlock/error.hpp"

namespace sandlock {
namespace {

constexpr size_t kV4Offset = 12;
constexpr unsigned kV4PrefixBits = 96;

std::optional<Subnet> parse_subnet(std::string_view text) {
  const auto parts = split(text, '/');
  const auto base = IpAddress::parse(parts.front());
  if (!base || parts.size() > 2) return std::nullopt;
  if (parts.size() == 1) return Subnet{*base};
  const unsigned skipped = text.find(':') == std::string_view::npos ? kV4PrefixBits : 0;
  const auto bits = to_number<std::uint8_t>(parts.back());
  if (!bits || *bits + skipped > 128) return std::nullopt;
  return Subnet{*base, *bits + skipped};
}

bool in_any(const IpAddress& address, std::initializer_list<std::string_view> subnets) {
  return std::ranges::any_of(subnets, [&](std::string_view text) {
    const auto subnet = parse_subnet(text);
    return subnet && subnet->contains(address);
  });
}

[[noreturn]] void refuse(std::string_view rule, std::string_view why) {
  throw PolicyError(cat(quote(rule), " is not a network rule: ", why));
}

// Splits "host:ports" and takes the brackets off "[v6]", "[v6/bits]" and "[v6]/bits".
std::pair<std::string, std::string_view> split_host(std::string_view rule, std::string_view text) {
  std::string host;
  if (text.starts_with('[')) {
    const size_t close = text.find(']');
    if (close == std::string_view::npos) refuse(rule, "the ']' is missing");
    host = text.substr(1, close - 1);
    text.remove_prefix(close + 1);
    const bool closed = text.empty() || text.starts_with(':') || text.starts_with('/');
    if (!closed || host.find(':') == std::string::npos) refuse(rule, "brackets hold only IPv6");
  } else if (std::ranges::count(text, ':') > 1) {
    // Without a prefix length, the last group might have been meant as a port.
    if (text.find('/') != std::string_view::npos) return {std::string(text), "*"};
    refuse(rule, "put IPv6 in brackets, as in [::1]:443");
  }
  const size_t colon = text.find(':');
  host += text.substr(0, colon);
  return {host, colon == std::string_view::npos ? "*" : text.substr(colon + 1)};
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  const std::string copy(text);
  std::array<std::uint8_t, 16> raw{};
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (inet_pton(AF_INET, copy.c_str(), raw.data()) == 1) return from_v4(raw.data());
  if (inet_pton(AF_INET6, copy.c_str(), raw.data()) == 1) return from_v6(raw.data());
  return std::nullopt;
}

IpAddress IpAddress::from_v4(const void* four_bytes) {
  IpAddress address;
  address.bytes[10] = address.bytes[11] = 0xff;
  std::memcpy(&address.bytes[kV4Offset], four_bytes, 4);
  return address;
}

IpAddress IpAddress::from_v6(const void* sixteen_bytes) {
  IpAddress address;
  std::memcpy(address.bytes.data(), sixteen_bytes, address.bytes.size());
  return address;
}

bool IpAddress::is_v4() const {
  return *this == from_v4(&bytes[kV4Offset]);
}

bool IpAddress::is_unspecified() const {
  return std::all_of(bytes.begin() + (is_v4() ? kV4Offset : 0), bytes.end(),
                     [](std::uint8_t byte) { return byte == 0; });
}

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[kV4Offset] == 127 : *this == from_v6(&in6addr_loopback);
}

bool IpAddress::is_public() const {
  if (is_v4()) {
    return !in_any(
        *this, {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
                "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"});
  }
  // NAT64 reaches the IPv4 address in the last four bytes.
  if (in_any(*this, {"64:ff9b::/96"})) return from_v4(&bytes[kV4Offset]).is_public();
  return in_any(*this, {"2000::/3"});
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? kV4Offset : 0], buffer.data(),
            buffer.size());
  return buffer.data();
}

IpAddress IpAddress::loopback() const {
  const std::uint32_t v4 = htonl(INADDR_LOOPBACK);
  return is_v4() ? from_v4(&v4) : from_v6(&in6addr_loopback);
}

std::string Endpoint::text() const {
  return ip.is_v4() ? cat(ip.text(), ':', port) : cat('[', ip.text(), "]:", port);
}

bool Subnet::contains(const IpAddress& address) const {
  if (address.is_v4() && bits < kV4PrefixBits) return false;  // ::/0 is IPv6 alone
  const size_t whole = bits / 8;
  if (std::memcmp(base.bytes.data(), address.bytes.data(), whole) != 0) return false;
  return bits % 8 == 0 || (base.bytes[whole] ^ address.bytes[whole]) >> (8 - bits % 8) == 0;
}

bool Ports::contains(std::uint16_t port) const {
  return std::ranges::any_of(
      ranges, [&](const auto& range) { return range.first <= port && port <= range.second; });
}

bool NetRule::covers(Transport used, std::uint16_t port) const {
  return transport.value_or(used) == used && ports.contains(port);
}

bool NetRule::matches_name(std::string_view host) const {
  if (!name.starts_with('*')) return !name.empty() && host == name;
  return host.size() >= name.size() && host.ends_with(std::string_view(name).substr(1));
}

bool NetRule::matches_address(const IpAddress& address) const {
  return subnet ? subnet->contains(address) : name.empty();
}

Publication parse_publication(std::string_view text) {
  const auto parts = split(text, ':');
  const auto port_in = [&](std::string_view part) {
    const std::uint16_t port = to_number<std::uint16_t>(part).value_or(0);
    if (port == 0 || parts.size() > 2) {
      throw PolicyError(quote(text) + " is not PORT or HOST_PORT:PORT, as in 3000 or 8080:3000");
    }
    return port;
  };
  Publication publication{port_in(parts.back())};
  if (parts.size() == 2) publication.host_port = port_in(parts.front());
  return publication;
}

bool is_host_name(std::string_view text) {
  const auto labels = split(text, '.');
  const auto is_label = [](std::string_view label) {
    return !label.empty() && label.size() <= 63 &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
  };
  // A final label of digits is a mistyped address.
  return text.size() <= 253 && std::ranges::all_of(labels, is_label) &&
         labels.back().find_first_not_of("0123456789") != std::string::npos;
}

Ports parse_ports(std::string_view text) {
  if (trim(text) == "*") return {{{0, UINT16_MAX}}};
  Ports ports;
  for (const std::string_view range : split(text, ',')) {
    const auto ends = split(range, '-');
    const auto first = to_number<std::uint16_t>(trim(ends.front()));
    const auto last = to_number<std::uint16_t>(trim(ends.back()));
    if (ends.size() == 2 && first && last && *first > *last) {
      throw PolicyError(cat(quote(range), " runs backwards; write the lower port first"));
    }
    if (ends.size() > 2 || !first || !last || *first == 0) {
      throw PolicyError(
          cat(quote(range), " is not a port from 1 to 65535; write 8080,9000-9005 or '*'"));
    }
    ports.ranges.emplace_back(*first, *last);
  }
  return ports;
}

NetRule parse_net_rule(std::string_view text) {
  const std::string lowered = lower(trim(text));
  std::string_view rest = lowered;
  NetRule rule;
  if (const size_t mark = rest.find("://"); mark != std::string_view::npos) {
    const std::string_view scheme = rest.substr(0, mark);
    if (scheme == "icmp") throw PolicyError(describe_lacking("icmp://", "remove that rule"));
    if (scheme != "tcp" && scheme != "udp") {
      refuse(text, "only tcp:// and udp:// can lead it; write a host, as in example.com:443");
    }
    rule.transport = scheme == "tcp" ? Transport::Tcp : Transport::Udp;
    rest.remove_prefix(mark + 3);
  }
  if (rest.empty()) refuse(text, "it names no host; write '*' for all");
  auto [host, ports] = split_host(text, rest);
  rule.ports = parse_ports(ports);
  if (host.empty() || host == "*") return rule;
  rule.subnet = parse_subnet(host);
  if (rule.subnet) return rule;
  if (host.ends_with('.')) host.pop_back();
  if (!is_host_name(host.starts_with("*.") ? host.substr(2) : host)) {
    refuse(text, "write a host, *.domain, an IP, a CIDR or '*', then an optional :port");
  }
  rule.name = host;
  return rule;
}

}  // namespace sandlock
