// The record of what a sandbox refused.
#pragma once

#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "sandlock/outcome.hpp"

namespace sandlock::broker {

// Safe from any thread. Repeats are counted, and past the limit new kinds share one last entry.
class DenialLog {
 public:
  static constexpr size_t kLimit = 256;
  using Mark = std::vector<std::uint64_t>;

  void record(Denial denial);
  [[nodiscard]] Mark mark() const;
  // In order of first occurrence, with the counts since the mark.
  [[nodiscard]] std::vector<Denial> since(const Mark& mark = {}) const;

 private:
  mutable std::mutex mutex_;
  std::vector<Denial> denials_;
  std::map<std::tuple<std::string, std::string, std::string>, size_t> index_;
};

}  // namespace sandlock::broker
