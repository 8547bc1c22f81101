// Changing the rules of a sandbox that runs.
#pragma once

#include <string>
#include <vector>

#include "broker/broker.hpp"
#include "plan/plan.hpp"
#include "supervisor/lifecycle/init_process.hpp"

namespace sandlock::supervisor {

class Adjuster {
 public:
  using Warnings = std::vector<std::string>;

  Adjuster(const Policy& policy, const plan::Plan& plan, InitProcess& init, broker::Broker& broker,
           broker::Oversight& oversight);

  // As it now stands.
  [[nodiscard]] Policy policy() const;

  // Each throws PolicyError, and has then changed nothing.
  Warnings allow(const Policy& given, const broker::Actor& by);
  Warnings revoke(const Policy& given, const broker::Actor& by);
  // Replaces `net_allow`, and the denials that are not those that it started with.
  void set_network(const Policy& given, const broker::Actor& by);
  // For the answer to a question.
  void apply(const rules::Remedy& remedy, const broker::Actor& by);

 private:
  struct Standing {
    Policy policy;  // its grants of files and sockets are free of links
    rules::ResolvedPaths paths;
  };
  struct Opened {
    view::Place place;
    Fd file;
    rules::Level level;
  };

  [[nodiscard]] Opened open_grant(const std::string& path, rules::Level level) const;
  void require_no_planted_link(std::string_view flag, const view::Place& place) const;
  void require_visible(std::string_view flag, const std::string& path) const;
  void show(const view::Place& place) const;
  void drop_grant(Standing& next, const std::string& path, rules::Level level) const;
  void require_changeable(const Policy& change) const;
  Warnings add(const Policy& change, const broker::Actor& by);
  void commit(Standing next, std::string_view kind, const Policy& change, const broker::Actor& by);

  const plan::Plan& plan_;
  const view::Brokered* brokered_;  // null if only the network rules can change
  InitProcess& init_;
  broker::Broker& broker_;
  broker::Oversight& oversight_;
  std::vector<std::string> first_denials_;
  Standing standing_;
};

}  // namespace sandlock::supervisor
