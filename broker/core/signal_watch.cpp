#include "broker/core/signal_watch.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/uapi.hpp"
#include "broker/core/routes.hpp"

namespace sandlock::broker {
namespace {

// The quickest so far, since a slower one also counts a wait for the processor. 0 before the first.
std::atomic<std::int64_t> look_us = 0;

std::string timed_status(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  std::string status = call.status();
  const std::int64_t took =
      (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
  if (look_us == 0 || took < look_us) look_us = took;
  return status;
}

}  // namespace

int SignalWatch::slice_ms() {
  return slice_ms(count_later_answers(), look_us);
}

int SignalWatch::slice_ms(std::int64_t waiting_calls, std::int64_t cost_us) {
  constexpr std::int64_t kShortestSliceMs = 20;
  constexpr std::int64_t kLongestSliceMs = 10'000;
  constexpr std::int64_t kShortestGapUs = 250;
  constexpr std::int64_t kGapInLooks = 8;
  const std::int64_t gap_us = std::max(kShortestGapUs, kGapInLooks * cost_us);
  return static_cast<int>(
      std::clamp(waiting_calls * gap_us / 1000, kShortestSliceMs, kLongestSliceMs));
}

int SignalWatch::look(const Call& call) {
  const std::string status = timed_status(call);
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
