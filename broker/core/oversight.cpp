#include "broker/core/oversight.hpp"

#include <nlohmann/json.hpp>

namespace sandlock::broker {

std::shared_ptr<const rules::Rules> Oversight::rules() const {
  const std::lock_guard lock(mutex_);
  return rules_;
}

void Oversight::set_rules(std::shared_ptr<const rules::Rules> rules) {
  const std::lock_guard lock(mutex_);
  rules_ = std::move(rules);
}

void Oversight::record(Denial denial, const Actor& actor) {
  if (events.is_on()) {
    protocol::Json fields{{"operation", denial.operation},
                          {"target", protocol::write_bytes(denial.target)},
                          {"allow", protocol::write_byte_list(denial.allow)}};
    if (!denial.guard.empty()) fields["guard"] = denial.guard;
    events.add("refusal", actor, std::move(fields));
  }
  denial.program = actor.program;
  denials_.record(std::move(denial));
}

}  // namespace sandlock::broker
