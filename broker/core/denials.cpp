#include "broker/core/denials.hpp"

namespace sandlock::broker {

void DenialLog::record(Denial denial) {
  const std::lock_guard lock(mutex_);
  const auto key = [&] { return std::tuple(denial.operation, denial.target, denial.program); };
  if (denials_.size() + 1 >= kLimit && !index_.contains(key())) {
    denial = {.operation = "more", .target = "denials that there was no room to list"};
  }
  const auto [entry, fresh] = index_.try_emplace(key(), denials_.size());
  if (fresh) denials_.push_back(std::move(denial));
  ++denials_[entry->second].count;
}

DenialLog::Mark DenialLog::mark() const {
  const std::lock_guard lock(mutex_);
  Mark counts;
  for (const Denial& denial : denials_) counts.push_back(denial.count);
  return counts;
}

std::vector<Denial> DenialLog::since(const Mark& mark) const {
  const std::lock_guard lock(mutex_);
  std::vector<Denial> recent;
  for (size_t at = 0; at < denials_.size(); ++at) {
    const std::uint64_t count = denials_[at].count - (at < mark.size() ? mark[at] : 0);
    if (count > 0) recent.emplace_back(denials_[at]).count = count;
  }
  return recent;
}

}  // namespace sandlock::broker
