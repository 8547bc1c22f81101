#include "supervisor/limits/authors.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace sandlock::supervisor {
namespace {

std::uint64_t gain(std::uint64_t now, std::uint64_t before) {
  return now - std::min(now, before);
}

}  // namespace

std::optional<pid_t> Authors::likeliest(std::uint64_t growth) const {
  if (recent_.empty()) return std::nullopt;
  const auto distance = [&](std::uint64_t bytes) {
    return gain(bytes, growth) + gain(growth, bytes);
  };
  for (const auto kind : {&Activity::stored, &Activity::bytes}) {
    const auto nearest = std::ranges::min_element(recent_, {}, [&](const auto& one) {
      return one.second.*kind < growth / 2 ? UINT64_MAX : distance(one.second.*kind);
    });
    if (nearest->second.*kind >= growth / 2) return nearest->first;
  }
  // A mapping or an empty file takes no write.
  if (has_one_ended_) return std::nullopt;
  return std::ranges::max_element(recent_, {}, [](const auto& one) { return one.second.cpu; })
      ->first;
}

void Authors::follow(std::span<const Sample* const> members, const CommandOf& command_of,
                     const HoldingsGauge::Reading& now) {
  std::map<pid_t, Activity> totals;
  for (const Sample* member : members) {
    const pid_t pid = member->process.pid;
    const Activity before = totals[pid] = by_process_[pid];
    if (!member->has_run) continue;
    const std::string text = read_file(cat("/proc/", pid, "/io")).value_or("");
    const auto count = [&](const char* key) {
      return to_number<std::uint64_t>(proc_field(text, key)).value_or(0);
    };
    const Activity& total = totals[pid] = {count("wchar"), count("write_bytes")};
    Activity& activity = recent_[command_of(*member)];
    activity.bytes += gain(total.bytes, before.bytes);
    activity.stored += gain(total.stored, before.stored);
    activity.cpu += member->recent_cpu;
  }
  by_process_ = std::move(totals);

  const Holding growth{gain(now.all.disk, last_.all.disk), gain(now.all.memory, last_.all.memory)};
  if (const std::uint64_t most = std::max(growth.disk, growth.memory); most > 0) {
    // What was written during one walk may show only in the next.
    if (!recent_.empty() || has_one_ended_) latest_ = likeliest(most);
    if (latest_) written_[*latest_] += growth;
  }
  unclaimed_ = latest_ ? Holding() : growth;
  for (auto& [command, written] : written_) {
    written = {std::min(written.disk, now.all.disk), std::min(written.memory, now.all.memory)};
  }
  if (now.as_of != last_.as_of) {
    recent_.clear();
    has_one_ended_ = false;
  }
  last_ = now;
}

void Authors::forget(pid_t command) {
  recent_.erase(command);
  written_.erase(command);
  has_one_ended_ = true;
  if (latest_ == command) latest_.reset();
}

Holding Authors::written_by(pid_t command) const {
  const auto found = written_.find(command);
  return found == written_.end() ? Holding() : found->second;
}

}  // namespace sandlock::supervisor
