// The terminals whose meaning depends on who opens them.
#pragma once

#include <map>

#include "broker/core/context.hpp"
#include "broker/files/found.hpp"

namespace sandlock::broker {

// These are opened outside the wall, since no grant could tell them from other people's.
class Terminals {
 public:
  explicit Terminals(const Context& context) : context_(context) {}

  // A new PTY, or the slave of one that the sandbox made. Nothing for any other file, or if the
  // sandbox has no PTYs of the broker's. Throws CallError, as does the next.
  Fd open_own(const Found& found, int flags);
  // What /dev/tty means to the caller; nothing if that is what it means to us.
  [[nodiscard]] Fd open_controlling(const Call& call, int flags) const;

  static bool is_controlling_alias(const Found& found);

 private:
  const Context& context_;
  // A slave's number comes round again, but what is held here then stays dead.
  std::map<FileId, Fd> slaves_;
};

}  // namespace sandlock::broker
