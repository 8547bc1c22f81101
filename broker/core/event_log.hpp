// What a sandbox did, as JSON lines; see docs/oversight.md.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "broker/core/bell.hpp"
#include "protocol/values.hpp"

namespace sandlock::broker {

struct Actor {
  pid_t pid = 0;
  std::string program;

  // For what sandlock itself does.
  static Actor supervisor();
};

// Safe from any thread.
class EventLog {
 public:
  static constexpr int kFormat = 1;
  static constexpr size_t kMostArgumentBytes = 64U << 10U;

  explicit EventLog(const Bell& bell) : bell_(bell) {}

  // Until then nothing is kept. `file` may be empty. Later calls do nothing.
  void begin(const std::string& sandbox, Fd file, bool with_arguments);
  // So that callers can skip the work of describing an event.
  [[nodiscard]] bool is_on() const { return on_; }
  [[nodiscard]] bool takes_arguments() const { return with_arguments_; }

  void add(std::string_view event, const Actor& actor, protocol::Json fields);
  // `arguments` are left out unless they were asked for.
  void add_exec(const Actor& actor, const std::string& path,
                const std::vector<std::string>& arguments);
  // The last one. No limit keeps it out of the file.
  void add_end(protocol::Json fields);

  // The lines from number `next` on, up to about `most` bytes, and moves `next` past them. Those
  // that are no longer kept are counted in a first line.
  std::string read(std::uint64_t& next, size_t most = SIZE_MAX) const;
  // The latest lines, likewise.
  [[nodiscard]] std::string tail(size_t most) const;

 private:
  [[nodiscard]] std::string format(std::string_view event, const Actor& actor,
                                   protocol::Json fields) const;
  [[nodiscard]] std::string lost_line(std::uint64_t count) const;
  void keep(std::string line, bool is_last);
  bool append(const std::string& line);
  [[nodiscard]] std::string join_from(size_t first, std::uint64_t lost, size_t most,
                                      std::uint64_t& next) const;

  const Bell& bell_;
  std::atomic<bool> on_ = false;
  std::atomic<bool> with_arguments_ = false;
  mutable std::mutex mutex_;
  std::string sandbox_;
  bool ended_ = false;

  std::deque<std::string> recent_;
  size_t recent_bytes_ = 0;
  std::uint64_t dropped_ = 0;  // from the front of `recent_`

  Fd file_;
  std::uint64_t written_ = 0;
  std::uint64_t unwritten_ = 0;  // since the file last said how many
  bool is_mid_line_ = false;
};

}  // namespace sandlock::broker
