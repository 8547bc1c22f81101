// Sizes, durations and signals.
#include "policy/units.hpp"

#include <csignal>
#include <optional>

#include "sandlock/error.hpp"
#include "support/fuzz.hpp"

namespace {

template <class Value>
std::optional<Value> attempt(Value (*parse)(std::string_view), std::string_view text) {
  try {
    return parse(text);
  } catch (const sandlock::PolicyError&) {
    return std::nullopt;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock;
  const std::string_view text = as_text(data, size);
  if (const auto bytes = attempt(parse_size, text)) must(parse_size(format_size(*bytes)) == *bytes);
  if (const auto timeout = attempt(parse_timeout, text)) {
    must(timeout->count() > 0 && *timeout <= kLongestDuration);
    must(parse_duration(format_duration(*timeout)) == *timeout);
  }
  if (const auto signal = attempt(parse_signal, text)) must(*signal >= 0 && *signal < NSIG);
  return 0;
}
