#include "supervisor/control/log_follower.hpp"

#include "base/text.hpp"

namespace sandlock::supervisor {
namespace {

constexpr size_t kLogPiece = 64U << 10U;
constexpr size_t kHoldAtLag = OutputLog::kLimit / 2;
constexpr auto kLongestHold = std::chrono::seconds(1);

}  // namespace

LogFollower::LogFollower(Sandbox& sandbox)
    : sandbox_(sandbox), offset_(sandbox.output().end()), patience_(sandbox.loop()) {}

protocol::reply::Log LogFollower::next() {
  std::string_view data = sandbox_.output().since(offset_);
  // Pieces begin and end with whole lines where they can, so that a gap splits none.
  if (const size_t end = data.find('\n'); data.size() < lag() && end < kLogPiece) {
    data.remove_prefix(end + 1);
  }
  const std::uint64_t skipped = lag() - data.size();
  if (data.size() > kLogPiece) {
    const size_t end = data.rfind('\n', kLogPiece);
    data = data.substr(0, end == std::string_view::npos ? kLogPiece : end + 1);
  }
  offset_ += skipped + data.size();
  std::string piece(data);
  if (skipped > 0) {
    piece =
        cat(is_mid_line_ ? "\n" : "", "[sandlock: ", skipped, " bytes were skipped here]\n", data);
  }
  if (!piece.empty()) is_mid_line_ = !piece.ends_with('\n');
  return {std::move(piece), skipped};
}

void LogFollower::regulate() {
  if (lag() == 0) {
    set_pace(Pace::Free);
  } else if (lag() >= kHoldAtLag && pace_ == Pace::Free) {
    set_pace(Pace::Holding);
  }
}

void LogFollower::set_pace(Pace pace) {
  if (pace_ == Pace::Holding) {
    patience_.cancel();
    sandbox_.release_output();
  }
  pace_ = pace;
  if (pace_ == Pace::Holding) {
    sandbox_.hold_output();
    patience_.start(kLongestHold, [this] { set_pace(Pace::TooSlow); });
  }
}

}  // namespace sandlock::supervisor
