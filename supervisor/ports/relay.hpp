// Carrying one connection's bytes to another, and back.
#pragma once

#include <array>
#include <string>

#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

class Relay {
 public:
  // `on_end` may destroy it.
  Relay(Loop& loop, Fd one, Fd other, Callback on_end);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

 private:
  struct Side {
    Watch socket;
    std::string unsent;  // what it has said
    bool has_ended = false;
  };

  void pass_on(Side& from, Side& to);

  std::array<Side, 2> sides_;
  Callback on_end_;
};

}  // namespace sandlock::supervisor
