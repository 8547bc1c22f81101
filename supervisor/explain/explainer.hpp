// For --explain: works out which path calls Landlock is about to refuse.
#pragma once

#include "supervisor/broker/context.hpp"

namespace sandlock::supervisor {

class Explainer {
 public:
  explicit Explainer(const BrokerContext& context) : context_(context) {}

  // Called on the broker's thread, for the calls in confine/path_calls.hpp, which then go on to
  // the kernel. It may throw CallError.
  void observe(const Call& /*call*/) {}

 private:
  const BrokerContext& context_;
};

}  // namespace sandlock::supervisor
