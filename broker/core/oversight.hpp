// What the supervisor and the broker's threads share while a sandbox runs.
#pragma once

#include <memory>
#include <mutex>

#include "broker/core/denials.hpp"
#include "broker/core/questions.hpp"
#include "rules/rules.hpp"

namespace sandlock::broker {

// Safe from any thread.
class Oversight {
 public:
  [[nodiscard]] std::shared_ptr<const rules::Rules> rules() const;
  // Every call that arrives from now on is judged by these.
  void set_rules(std::shared_ptr<const rules::Rules> rules);

  // The one way into the record of denials, and into the events with it.
  void record(Denial denial, const Actor& actor);
  [[nodiscard]] const DenialLog& denials() const { return denials_; }

  Bell bell;
  EventLog events{bell};
  Questions questions{bell, events};

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const rules::Rules> rules_;
  DenialLog denials_;
};

}  // namespace sandlock::broker
