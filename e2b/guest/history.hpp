// What a sandbox has done and used lately. It lasts through a pause, but not past the server.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "e2b/wire/encoding.hpp"

namespace sandlock::e2b {

struct LogLine {
  Time time;
  std::string text;  // never a command's arguments or variables
};

struct Usage {
  Time time;
  std::int64_t cpu_ms = 0;   // since its processes were last started
  std::int64_t wall_ms = 0;  // likewise
  std::int64_t memory_bytes = 0;
  std::int64_t disk_bytes = 0;
  double busy_cores = 0;  // on average, since the sample before
};

class History {
 public:
  void log(std::string text);
  // Fills in `busy_cores`. It takes the place of a sample from the same second.
  void add(Usage usage);

  // Oldest first.
  [[nodiscard]] std::vector<LogLine> lines() const;
  [[nodiscard]] std::vector<Usage> samples() const;

 private:
  mutable std::mutex mutex_;
  std::deque<LogLine> lines_;
  std::deque<Usage> samples_;
};

}  // namespace sandlock::e2b
