// Following a tree of processes cheaply: one that has used no CPU since is not read again.
#pragma once

#include <chrono>
#include <map>
#include <vector>

#include "base/tree.hpp"

namespace sandlock::supervisor {

using CpuTime = std::chrono::nanoseconds;

struct Sample {
  ProcessInfo process;
  pid_t branch = 0;  // the child of the root that it was found under, or is
  CpuTime cpu{};
  CpuTime recent_cpu{};  // since the refresh before
  bool has_run = false;  // likewise, or it is new
};

class TreeSampler {
 public:
  explicit TreeSampler(pid_t root) : root_(root) {}

  // False if nothing has run.
  bool refresh();
  // With the root.
  [[nodiscard]] const std::map<pid_t, Sample>& samples() const { return samples_; }
  // Of every process that it has seen there, so with those that nobody has waited for.
  [[nodiscard]] CpuTime seen_cpu(pid_t branch) const;

 private:
  void reread(pid_t pid, std::vector<pid_t>& due);

  pid_t root_;
  std::map<pid_t, Sample> samples_;
  std::map<pid_t, CpuTime> seen_cpu_;  // by branch
  std::chrono::steady_clock::time_point full_read_at_;
  bool has_run_since_full_read_ = true;
};

// Of all that `root` has started, ended or not. It errs only towards too little.
CpuTime tree_cpu_time(pid_t root);

}  // namespace sandlock::supervisor
