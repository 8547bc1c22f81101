// The thread that answers the proxy, which asks about every request.
#pragma once

#include <memory>

#include "broker/core/oversight.hpp"
#include "broker/proxy/case.hpp"

namespace sandlock::broker {

// Its thread lasts as long as the process.
class RequestJudge {
 public:
  explicit RequestJudge(std::shared_ptr<Oversight> oversight);

  // Returns the proxy's end of a line for this connection; empty if there are too many.
  Fd open_line(Redirected connection);

 private:
  class Bench;
  std::shared_ptr<Bench> bench_;
};

}  // namespace sandlock::broker
