// Rules from a line of text.
#pragma once

#include "base/text.hpp"
#include "policy/options.hpp"
#include "rules/rules.hpp"

namespace rule_tests {

// Words of the form OPTION=VALUE. Paths, which the planner would resolve, go by the names read,
// public, write, device, deny and socket.
inline sandlock::rules::Rules rules_of(std::string_view text) {
  using sandlock::rules::Level;
  sandlock::Policy policy;
  sandlock::rules::ResolvedPaths paths;
  for (const std::string_view word : sandlock::words(text)) {
    const std::string_view name = word.substr(0, word.find('='));
    const std::string value(word.substr(name.size() + 1));
    if (name == "read" || name == "fs_readable" || name == "public") {
      paths.grants.push_back({.path = value, .public_only = name == "public"});
    } else if (name == "write" || name == "fs_writable" || name == "device") {
      paths.grants.push_back({value, name == "device" ? Level::Device : Level::Write});
    } else if (name == "deny") {
      paths.denied.push_back(value);
    } else if (name == "socket" || name == "unix_allow") {
      paths.sockets.push_back(value);
    } else {
      sandlock::find_option(name)->set(policy, value);
    }
  }
  return sandlock::rules::Rules(policy, std::move(paths));
}

inline sandlock::Endpoint endpoint(std::string_view ip, std::uint16_t port) {
  return {sandlock::IpAddress::parse(ip).value_or(sandlock::IpAddress{}), port};
}

}  // namespace rule_tests
