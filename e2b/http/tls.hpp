// TLS for the listener. A thread for each connection ends it, so that the rest of the server has a
// plain socket to wait on.
#pragma once

#include <memory>
#include <string>

#include "base/fd.hpp"

struct ssl_ctx_st;

namespace sandlock::e2b {

class Tls {
 public:
  // Both are PEM files. Throws PolicyError.
  Tls(const std::string& certificate, const std::string& key);

  // Gives the plain end. The thread goes soon after that is closed. Throws.
  [[nodiscard]] Fd unwrap(Fd client) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace sandlock::e2b
