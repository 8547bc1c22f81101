// The broker: it decides the calls that Landlock cannot.
#pragma once

#include <memory>

#include "confine/protections.hpp"
#include "supervisor/broker/denials.hpp"
#include "supervisor/layout.hpp"
#include "supervisor/lifecycle/init_process.hpp"
#include "supervisor/loop.hpp"
#include "supervisor/program.hpp"

namespace sandlock::supervisor {

class Broker {
 public:
  // Throws PolicyError for rules that this host cannot enforce. May add to the warnings and the
  // environment.
  Broker(Loop& loop, const Policy& policy, const confine::Enforcement& enforcement, Layout& layout,
         Environment& environment, std::shared_ptr<DenialLog> denials);

  // Its thread starts with the first call, which many commands never make.
  void serve(Fd listener, const InitProcess& init);

 private:
  struct State;

  Loop& loop_;
  std::shared_ptr<State> state_;  // shared with threads that are never joined
  Watch first_call_;
};

}  // namespace sandlock::supervisor
