// Making a thread that waits in a trapped call run other calls, under a moment's ptrace.
#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>

#include "broker/core/call.hpp"

namespace sandlock::broker {

// The thread that makes one must do all the rest, and have no children. Failures throw CallError.
class Tracee {
 public:
  using Arguments = std::array<std::uint64_t, 6>;

  // False if the caller cannot be traced; it is then still waiting for its answer.
  static bool seize(const Call& call);

  // After `seize`. It answers the call, with nothing done.
  explicit Tracee(const Call& call);
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;
  // Kills a thread that was not let go, since its registers are not its own.
  ~Tracee();

  // The call's result. Nothing if it was an exec that worked, and the new program is about to
  // start.
  std::optional<std::int64_t> run(long number, const Arguments& arguments);
  void write(std::uint64_t address, std::string_view bytes) const;
  // The thread's id, which an exec may change.
  [[nodiscard]] pid_t pid() const { return pid_; }

  // Lets it go on as if its own call had given `result`, or with nothing into its new program.
  void release(std::optional<std::int64_t> result);

 private:
  int wait_for_stop();
  void set_registers(user_regs_struct registers) const;

  pid_t pid_;
  bool held_ = true;
  std::uint64_t next_instruction_;
  user_regs_struct saved_{};
  std::uint64_t blocked_ = 0;
};

}  // namespace sandlock::broker
