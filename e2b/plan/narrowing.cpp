#include "e2b/plan/narrowing.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/http_rules.hpp"
#include "policy/net_rules.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"
#include "rules/rules.hpp"

namespace sandlock::e2b {
namespace {

using Texts = std::vector<std::string>;

// E2B writes IPv6 without brackets, and has no ports.
std::string host_rule(const std::string& entry) {
  const std::string rule = std::ranges::count(entry, ':') > 1 ? cat('[', entry, ']') : entry;
  const NetRule parsed = parse_net_rule(rule);
  if (std::ranges::count(entry, ':') == 1 || parsed.transport) {
    throw PolicyError(quote(entry) + " is not a host, an IP or a CIDR");
  }
  return rule;
}

// They open their hosts by themselves, and dropping them would uncover what they keep.
void require_http_hosts(const Policy& policy, const Texts& allowed) {
  if (!needs_proxy(policy)) return;
  const rules::NetworkRules proxied({.net_allow = hosts_opened_for_http(policy)});
  if (allowed.empty() || !proxied.within(rules::NetworkRules({.net_allow = allowed})).allowed()) {
    throw PolicyError(
        "a request cannot close the hosts of the server's --secret and HTTP rules; list them in "
        "allowOut");
  }
}

}  // namespace

void exceeds(std::string_view what, std::string_view value) {
  throw PolicyError(cat(what, ' ', quote(value), " is more than the server's policy allows;",
                        " start `sandlock serve` with that option too"));
}

void narrow_network(Policy& policy, const Egress& egress) {
  constexpr std::string_view kEverywhere = "0.0.0.0/0";
  const bool closed = !egress.internet || std::ranges::count(egress.deny, kEverywhere) > 0;
  Texts allowed;
  for (const std::string& entry : egress.allow) {
    const Texts narrowed = rules::NetworkRules(policy).narrowed_to(host_rule(entry));
    if (narrowed.empty()) exceeds("--net-allow", entry);
    allowed.insert(allowed.end(), narrowed.begin(), narrowed.end());
  }
  if (closed) {
    require_http_hosts(policy, allowed);
    policy.net_allow = std::move(allowed);
    if (policy.net_allow.empty()) policy.net_deny.clear();
  }
  for (const std::string& entry : egress.deny) {
    if (entry != kEverywhere) add_denial(policy, host_rule(entry));
  }
}

void narrow_memory(Policy& policy, std::uint64_t bytes) {
  if (bytes > policy.max_memory.value_or(bytes)) exceeds("--max-memory", format_size(bytes));
  policy.max_memory = bytes;
}

std::vector<std::uint64_t> usable_cores(const Policy& policy) {
  std::vector<std::uint64_t> cores = policy.cpu_cores;
  cpu_set_t ours;
  if (cores.empty() && sched_getaffinity(0, sizeof ours, &ours) == 0) {
    for (std::uint64_t core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &ours)) cores.push_back(core);
    }
  }
  return cores;
}

void narrow_cores(Policy& policy, size_t count) {
  std::vector<std::uint64_t> cores = usable_cores(policy);
  if (count > cores.size()) {
    throw PolicyError(cat("cpuCount is ", count, ", but the server has ", cores.size(), " cores"));
  }
  // Sandboxes take turns, or all of them would share the first cores.
  static std::atomic<size_t> next = 0;
  const auto first = static_cast<std::ptrdiff_t>(next.fetch_add(count) % cores.size());
  std::ranges::rotate(cores, cores.begin() + first);
  cores.resize(count);
  policy.cpu_cores = std::move(cores);
}

bool has_network(const Policy& policy) {
  return rules::NetworkRules(policy).connects();
}

bool has_network(const Policy& policy, const Policy& rules) {
  return !rules.net_allow.empty() || !hosts_opened_for_http(policy).empty();
}

void add_denial(Policy& policy, std::string rule) {
  if (!has_network(policy)) return;
  if (policy.net_allow.empty()) policy.net_allow = hosts_opened_by_denials(policy);
  policy.net_deny.push_back(std::move(rule));
}

}  // namespace sandlock::e2b
