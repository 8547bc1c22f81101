// Files do not say who wrote them, so their growth is put down to the likeliest command.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "supervisor/limits/holdings_gauge.hpp"

namespace sandlock::supervisor {

class Authors {
 public:
  using CommandOf = std::function<pid_t(const Sample&)>;

  void follow(std::span<const Sample* const> members, const CommandOf& command_of,
              const HoldingsGauge::Reading& now);
  void forget(pid_t command);
  [[nodiscard]] Holding written_by(pid_t command) const;
  // Of the latest growth. Nothing if that may have been one that has ended.
  [[nodiscard]] std::optional<pid_t> latest() const { return latest_; }
  // The growth in the last reading that may have been such a one's.
  [[nodiscard]] Holding unclaimed() const { return unclaimed_; }

 private:
  struct Activity {
    std::uint64_t bytes = 0;   // to any descriptor
    std::uint64_t stored = 0;  // to a disk
    CpuTime cpu{};
  };

  [[nodiscard]] std::optional<pid_t> likeliest(std::uint64_t growth) const;

  std::map<pid_t, Activity> by_process_;
  std::map<pid_t, Activity> recent_;  // by command, since the last walk
  bool has_one_ended_ = false;        // likewise
  std::map<pid_t, Holding> written_;
  HoldingsGauge::Reading last_;
  std::optional<pid_t> latest_;
  Holding unclaimed_;
};

}  // namespace sandlock::supervisor
