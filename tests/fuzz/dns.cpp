// A packet as the workload's query, and as a name server's answer.
#include "broker/net/dns.hpp"
#include "base/text.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock;
  const std::string_view packet = as_text(data, size);
  broker::answered_addresses(packet);
  const auto query = broker::DnsQuery::parse(packet);
  if (!query) return 0;
  must(is_host_name(query->name) && packet.starts_with(query->head));

  // The name that the rules judge is the one in the question.
  std::string spelt;
  for (size_t at = 12; query->head.at(at) != 0; at += query->head[at] + 1) {
    spelt += (spelt.empty() ? "" : ".") + query->head.substr(at + 1, query->head[at]);
  }
  must(lower(spelt) == query->name);

  must(!broker::DnsQuery::parse(query->refusal(3)));
  for (const size_t length : {size_t{0}, size / 2, size}) {
    must(query->adopt(packet.substr(0, length)).starts_with(packet.substr(0, 2)));
  }
  return 0;
}
