// The little of DNS that the resolver needs beyond c-ares.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/net_rules.hpp"

namespace sandlock::broker {

struct DnsQuery {
  std::string name;  // lower case, with no final dot
  int type = 0;
  std::string head;       // the header and the question, as sent
  bool extended = false;  // it takes answers of more than 512 bytes

  // Nothing unless it is one plain question, of class IN, about a host name.
  static std::optional<DnsQuery> parse(std::string_view packet);

  // A reply with no records.
  [[nodiscard]] std::string refusal(int code, bool truncated = false) const;
  // The answer to our own query, as a reply to this one.
  [[nodiscard]] std::string adopt(std::string_view answer) const;
};

std::vector<IpAddress> answered_addresses(std::string_view answer);

// What /etc/resolv.conf says now.
struct ResolverConfig {
  std::vector<IpAddress> servers;
  std::vector<std::string> search;

  static ResolverConfig read();
  // `name` without a search domain that a client may have added.
  [[nodiscard]] std::string strip_search(const std::string& name) const;
};

}  // namespace sandlock::broker
