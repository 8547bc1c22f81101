// The flags that describe one command, shared by `run`, `start` and `exec`.
#pragma once

#include <optional>

#include "base/fd.hpp"
#include "cli/parser.hpp"
#include "protocol/spawn_request.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::cli {

class CommandFlags {
 public:
  explicit CommandFlags(Parser& parser);
  CommandFlags(const CommandFlags&) = delete;
  CommandFlags& operator=(const CommandFlags&) = delete;

  // After parsing. Its `argv` may be empty.
  [[nodiscard]] protocol::SpawnRequest request() const;

 private:
  Arguments argv_;
  std::optional<std::string> script_;
  std::optional<std::chrono::milliseconds> timeout_;
  bool tty_ = false;
};

// --name
void add_name_flag(Parser& parser, std::optional<std::string>& name);

// --status-fd
class StatusFlag {
 public:
  explicit StatusFlag(Parser& parser);
  StatusFlag(const StatusFlag&) = delete;
  StatusFlag& operator=(const StatusFlag&) = delete;

  [[nodiscard]] bool given() const { return static_cast<bool>(fd_); }
  void write(const Outcome& outcome) const;
  // Runs `work`. What it throws becomes an outcome with the reason setup_failed.
  static Outcome guard(const std::function<Outcome()>& work);

 private:
  Fd fd_;
};

// The status to exit with. After an interrupt this dies of SIGINT instead, as shells expect.
int exit_like(const Outcome& outcome);

}  // namespace sandlock::cli
