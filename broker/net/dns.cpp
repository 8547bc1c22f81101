#include "broker/net/dns.hpp"

#define CARES_NO_DEPRECATED  // their replacements are too new for Debian 12
#include <ares.h>

#include <array>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sandlock::broker {
namespace {

constexpr size_t kHeader = 12;
constexpr int kMostAddresses = 64;

unsigned number_at(std::string_view packet, size_t at) {
  return static_cast<unsigned char>(packet[at]) * 256U + static_cast<unsigned char>(packet[at + 1]);
}

}  // namespace

std::optional<DnsQuery> DnsQuery::parse(std::string_view packet) {
  constexpr unsigned kReplyAndOpcode = 0xf800;
  if (packet.size() <= kHeader || (number_at(packet, 2) & kReplyAndOpcode) != 0 ||
      number_at(packet, 4) != 1) {
    return std::nullopt;
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(packet.data());
  char* name = nullptr;
  long size = 0;
  if (ares_expand_name(bytes + kHeader, bytes, static_cast<int>(packet.size()), &name, &size) !=
      ARES_SUCCESS) {
    return std::nullopt;
  }
  DnsQuery query{lower(name)};
  ares_free_string(name);
  const size_t end = kHeader + size + 4;
  // The length also rules out compression, which would make our question differ from theirs.
  if (end > packet.size() || !is_host_name(query.name) ||
      static_cast<size_t>(size) != query.name.size() + 2 || number_at(packet, end - 2) != 1) {
    return std::nullopt;
  }
  query.type = static_cast<int>(number_at(packet, end - 4));
  query.head = packet.substr(0, end);
  query.extended = number_at(packet, 10) > 0;
  return query;
}

std::string DnsQuery::refusal(int code, bool truncated) const {
  std::string reply = head;
  reply[2] = static_cast<char>(0x80 | (truncated ? 2 : 0) | (head[2] & 1));
  reply[3] = static_cast<char>(0x80 | code);
  return reply.replace(6, 6, 6, '\0');
}

std::string DnsQuery::adopt(std::string_view answer) const {
  constexpr int kServerFailure = 2;
  if (answer.size() < head.size()) return refusal(kServerFailure);
  return cat(head.substr(0, 2), answer.substr(2, kHeader - 2), head.substr(kHeader),
             answer.substr(head.size()));
}

std::vector<IpAddress> answered_addresses(std::string_view answer) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(answer.data());
  const auto size = static_cast<int>(answer.size());
  std::vector<IpAddress> found;
  std::array<ares_addrttl, kMostAddresses> v4{};
  int count = kMostAddresses;
  if (ares_parse_a_reply(bytes, size, nullptr, v4.data(), &count) != ARES_SUCCESS) count = 0;
  for (const auto& each : std::span(v4).first(count))
    found.push_back(IpAddress::from_v4(&each.ipaddr));
  std::array<ares_addr6ttl, kMostAddresses> v6{};
  count = kMostAddresses;
  if (ares_parse_aaaa_reply(bytes, size, nullptr, v6.data(), &count) != ARES_SUCCESS) count = 0;
  for (const auto& each : std::span(v6).first(count))
    found.push_back(IpAddress::from_v6(&each.ip6addr));
  return found;
}

ResolverConfig ResolverConfig::read() {
  ResolverConfig config;
  const auto add_server = [&](std::string_view text) {
    if (const auto ip = IpAddress::parse(text.substr(0, text.find('%'))))
      config.servers.push_back(*ip);
  };
  const std::string text = read_file("/etc/resolv.conf").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = words(line);
    if (fields.size() < 2) continue;
    if (fields[0] == "nameserver") add_server(fields[1]);
    if (fields[0] != "search" && fields[0] != "domain") continue;
    for (const std::string_view domain : std::span(fields).subspan(1)) {
      config.search.push_back(lower(domain.substr(0, domain.find_last_not_of('.') + 1)));
    }
  }
  if (config.servers.empty()) add_server("127.0.0.1");
  return config;
}

std::string ResolverConfig::strip_search(const std::string& name) const {
  for (const std::string& domain : search) {
    if (name.ends_with('.' + domain)) return name.substr(0, name.size() - domain.size() - 1);
  }
  return name;
}

}  // namespace sandlock::broker
