#include "broker/core/signal_watch.hpp"

#include <algorithm>
#include <utility>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/uapi.hpp"
#include "broker/core/routes.hpp"

namespace sandlock::broker {

int SignalWatch::slice_ms() {
  constexpr int kShortestSliceMs = 20;
  constexpr int kMostLooksInAMs = 4;
  return std::max(kShortestSliceMs, count_later_answers() / kMostLooksInAMs);
}

int SignalWatch::look(const Call& call) {
  const std::string status = call.status();
  const auto mask = [&](const char* key) {
    return to_number<std::uint64_t>(proc_field(status, key), 16).value_or(0);
  };
  const std::uint64_t open = heeded_ & ~mask("SigBlk");
  const bool shared = (mask("ShdPnd") & open) != 0;
  if ((mask("SigPnd") & open) != 0 || (shared && proc_field(status, "Threads") == "1")) {
    return ERESTARTSYS;
  }
  // Any other thread would have taken it by the second look.
  return std::exchange(seen_, shared) && shared ? EINTR : 0;
}

}  // namespace sandlock::broker
