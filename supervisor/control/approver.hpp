// A client that answers a sandbox's questions.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "protocol/codec.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {

class Approver {
 public:
  // `streams` are where the client shows the questions and reads the answers. Throws PolicyError.
  Approver(Sandbox& sandbox, const std::vector<Fd>& streams, broker::Actor client);
  Approver(const Approver&) = delete;
  Approver& operator=(const Approver&) = delete;
  ~Approver() { questions_.remove_listener(); }

  // What the client has not been told yet. Throws if a command has come to use its terminal.
  std::vector<protocol::Reply> news();
  // If the rule cannot be added, the answer is no and this throws.
  void answer(const protocol::request::Answer& given);

 private:
  void require_own_terminal() const;

  Sandbox& sandbox_;
  broker::Questions& questions_;
  broker::Actor client_;
  std::map<dev_t, std::string> terminals_;  // and their paths
  std::set<std::uint64_t> told_;
};

}  // namespace sandlock::supervisor
