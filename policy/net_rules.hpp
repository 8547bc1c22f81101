// Network rules as data. The parsers throw PolicyError.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sandlock {

// IPv4 is held in its IPv6-mapped form, so that both spellings get one verdict.
struct IpAddress {
  std::array<std::uint8_t, 16> bytes{};

  static std::optional<IpAddress> parse(std::string_view text);
  static IpAddress from_v4(const void* four_bytes);
  static IpAddress from_v6(const void* sixteen_bytes);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_unspecified() const;
  [[nodiscard]] bool is_loopback() const;
  // False for loopback, link-local, private, multicast and reserved addresses.
  [[nodiscard]] bool is_public() const;
  // 127.0.0.1 or ::1, whichever is of the same family.
  [[nodiscard]] IpAddress loopback() const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const IpAddress&) const = default;
};

struct Endpoint {
  IpAddress ip;
  std::uint16_t port = 0;

  // Where a packet for it arrives: the kernel takes an unspecified address for loopback.
  [[nodiscard]] Endpoint as_peer() const {
    return ip.is_unspecified() ? Endpoint{ip.loopback(), port} : *this;
  }
  // As a network rule writes it.
  [[nodiscard]] std::string text() const;

  auto operator<=>(const Endpoint&) const = default;
};

struct Subnet {
  IpAddress base;
  unsigned bits = 128;  // of the 128-bit form

  [[nodiscard]] bool contains(const IpAddress& address) const;
};

struct Ports {
  std::vector<std::pair<std::uint16_t, std::uint16_t>> ranges;

  [[nodiscard]] bool contains(std::uint16_t port) const;
};

enum class Transport : std::uint8_t { Tcp, Udp };

// With neither a name nor a subnet, a rule covers every host.
struct NetRule {
  std::optional<Transport> transport;  // both if unset
  std::string name;                    // lower case; "*.example.com" for a wildcard
  std::optional<Subnet> subnet;
  Ports ports;

  [[nodiscard]] bool covers(Transport used, std::uint16_t port) const;
  // `host` is lower case, with no final dot.
  [[nodiscard]] bool matches_name(std::string_view host) const;
  [[nodiscard]] bool matches_address(const IpAddress& address) const;
};

// [HOST_PORT:]PORT
struct Publication {
  std::uint16_t port = 0;
  std::optional<std::uint16_t> host_port;
};

Publication parse_publication(std::string_view text);
bool is_host_name(std::string_view text);
// "8080,9000-9005" or "*".
Ports parse_ports(std::string_view text);
NetRule parse_net_rule(std::string_view text);

}  // namespace sandlock
