// One line of JSON for each request. It holds no query, header or body, where secrets travel.
#pragma once

#include <string>

#include "e2b/http/exchange.hpp"
#include "e2b/server/site.hpp"

namespace sandlock::e2b {

class AccessLog {
 public:
  // "-" is stderr, and nothing is logged if `path` is empty. Throws.
  explicit AccessLog(const std::string& path);

  // `target` has the sandbox's id if it is known, and a port if the request was passed on to it.
  void add(const Exchange& exchange, const SandboxPort& target, Clock::duration took) const;

 private:
  Fd file_;
};

}  // namespace sandlock::e2b
