// What the broker's parts know about their sandbox. It does not change once calls arrive.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "confine/protections.hpp"
#include "supervisor/broker/call.hpp"
#include "supervisor/broker/command_rules.hpp"
#include "supervisor/broker/denials.hpp"
#include "supervisor/layout.hpp"

namespace sandlock::supervisor {

struct BrokerContext {
  Policy policy;
  confine::Enforcement enforcement;
  Layout layout;
  std::shared_ptr<DenialLog> denials;
  pid_t init = 0;
  Fd ruleset;  // the file layer
  std::shared_ptr<CommandRules> command_rules;

  // Records a refusal. `allow` is the arguments that would permit it.
  void record(const Call& call, std::string operation, std::string target,
              std::vector<std::string> allow = {}) const {
    denials->record({std::move(operation), std::move(target), call.program(), 0, std::move(allow)});
  }
};

// Which function handles which call.
class Routes {
 public:
  using Handler = std::function<Verdict(const Call&)>;

  // Names that this architecture lacks are passed over.
  void add(std::string_view names, const Handler& handler);
  // For one request of ioctl or fcntl.
  void add(std::string_view name, std::uint32_t request, Handler handler);
  // Null if there is none.
  [[nodiscard]] const Handler* find(const Call& call) const;

 private:
  std::unordered_map<std::uint64_t, Handler> handlers_;
};

// Answers with what `handler` returns or throws.
void answer_with(const Call& call, const Routes::Handler& handler);
// Runs `work` on a thread of its own and answers with its result, so that a call that blocks
// stalls no other.
Verdict answer_later(const Call& call, Routes::Handler work);

}  // namespace sandlock::supervisor
