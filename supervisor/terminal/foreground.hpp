// Lending the caller's controlling terminal to a command.
#pragma once

#include <termios.h>

#include <memory>
#include <optional>

#include "base/tree.hpp"

namespace sandlock::supervisor {

// SIGTTOU must be blocked in this process.
class TerminalLoan {
 public:
  // Null unless `caller` and we have the same controlling terminal.
  static std::unique_ptr<TerminalLoan> open(pid_t caller, pid_t init);
  TerminalLoan(Fd terminal, pid_t caller, pid_t init);
  TerminalLoan(const TerminalLoan&) = delete;
  TerminalLoan& operator=(const TerminalLoan&) = delete;
  ~TerminalLoan();

  [[nodiscard]] pid_t caller_group() const { return caller_group_; }
  [[nodiscard]] pid_t witness() const { return witness_; }

  // The command's group exists.
  void lent_to(pid_t group);
  // Takes the witness out of that group, whose id would keep a pid namespace from ending.
  void recall_witness() const;
  // Gives the terminal to the group that had it last, if the caller is in the foreground.
  bool hand_over();
  // Returns it to the caller, if one of `members`' groups, or a dead one, still has it.
  bool take_back(const Lister& members);
  // The same, for good. `clean` says that the command exited by itself.
  void end(const Lister& members, bool clean);

 private:
  [[nodiscard]] int terminal() const { return terminal_.get(); }
  void start_witness(pid_t init, bool relay);
  void set_lent(bool lent);

  Fd terminal_;
  pid_t caller_group_;
  pid_t holder_ = 0;
  bool lent_ = false;
  std::optional<termios> modes_;  // the caller's
  pid_t witness_ = 0;
  Fd to_witness_;
};

}  // namespace sandlock::supervisor
