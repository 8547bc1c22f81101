// For --explain: works out which path calls Landlock is about to refuse.
#pragma once

#include <optional>

#include "supervisor/broker/context.hpp"
#include "supervisor/explain/coverage.hpp"

namespace sandlock::supervisor {

class Explainer {
 public:
  explicit Explainer(const BrokerContext& context) : context_(context) {}

  // Called on the broker's thread, for the calls in confine/path_calls.hpp, which then go on to
  // the kernel. It may throw CallError.
  void observe(const Call& call);

 private:
  [[nodiscard]] bool has_own_rule(const explain::PathUse& use) const;
  [[nodiscard]] bool is_hidden(const explain::PathUse& use) const;

  const BrokerContext& context_;
  std::optional<explain::Coverage> coverage_;  // made on first use, so that it is free when off
};

}  // namespace sandlock::supervisor
