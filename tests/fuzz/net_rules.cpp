// Network rules.
#include "policy/net_rules.hpp"

#include "base/text.hpp"
#include "sandlock/error.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock;
  try {
    const NetRule rule = parse_net_rule(as_text(data, size));
    must(!rule.ports.ranges.empty());
    for (const auto& [first, last] : rule.ports.ranges) must(first <= last);
    if (rule.subnet) {
      must(rule.name.empty() && rule.subnet->bits <= 128);
      must(IpAddress::parse(rule.subnet->base.text()) == rule.subnet->base);
      must(rule.matches_address(rule.subnet->base) || rule.subnet->base.is_v4());
    } else if (!rule.name.empty()) {
      must(rule.matches_name(rule.name) && !rule.matches_address({}));
    }
  } catch (const PolicyError& error) {
    must(escape(error.what()) == error.what());
  }
  return 0;
}
