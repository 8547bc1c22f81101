// A configuration file of git's that the workload wrote.
#include <algorithm>

#include "git/keys.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock::git;
  auto [entries, whole] = parse_config(as_text(data, size));
  must(!find_harmful_change(entries, entries, entries));
  if (!whole) return 0;
  if (!find_harmful_change({}, {}, entries)) {
    must(
        std::ranges::none_of(entries, [](const Entry& one) { return one.is_among(kCommandKeys); }));
  }
  std::erase_if(entries, [](const Entry& one) { return one.key.find('.') == std::string::npos; });
  const ParsedConfig again = parse_config(format_config(entries));
  const bool has_sections =
      std::ranges::none_of(entries, [](const Entry& one) { return one.section().empty(); });
  must(!has_sections || (again.whole && again.entries == entries));
  return 0;
}
