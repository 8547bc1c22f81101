// The ruling on one request that the proxy has read.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/core/questions.hpp"
#include "protocol/proxy_messages.hpp"
#include "rules/rules.hpp"

namespace sandlock::broker {

// What the broker knew when it sent a connection to the proxy.
struct Redirected {
  Actor actor;
  Endpoint peer;
  std::vector<std::string> names;  // that lead to it
  bool is_gateway = false;         // it is the user's own proxy
  bool is_open = false;            // the network rules themselves let the sandbox reach it
};

struct Objection {
  Question::Key key;
  rules::Decision decision;
  std::string reason;  // for the client
};

struct Case {
  protocol::proxy::Query query;
  std::set<Question::Key> excused;

  // Nothing if it may go, and then `ruling` says with what.
  std::optional<Objection> hear(const rules::Rules& rules, const Redirected& connection,
                                protocol::proxy::Ruling& ruling) const;
};

}  // namespace sandlock::broker
