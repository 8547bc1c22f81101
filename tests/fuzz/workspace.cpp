// A stored workspace, a pattern, and two texts to compare.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/glob.hpp"
#include "sandlock/error.hpp"
#include "workspace/format.hpp"
#include "workspace/patch.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view first = input.substr(0, input.find('|'));
  const std::string_view second = input.substr(std::min(first.size() + 1, size));

  if (workspace::unified_hunks(first, second).empty() != (first == second)) std::abort();
  pattern_covers(first, second);
  if (!pattern_covers(second, second)) std::abort();
  try {
    workspace::decode_record(first);
    for (const workspace::Step& step : workspace::decode_plan(second).steps) {
      if (step.path.starts_with('/') || step.path.starts_with("../")) std::abort();
    }
  } catch (const sandlock::Error&) {
    return 0;
  }
  return 0;
}
