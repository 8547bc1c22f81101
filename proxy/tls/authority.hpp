// The certificate authority that a sandbox's clients trust.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "proxy/tls/openssl.hpp"

namespace sandlock::proxy {

// Safe from any thread.
class Authority {
 public:
  // A new one, and the user's from PEM. Both throw SandboxError.
  Authority();
  Authority(std::string_view certificate, std::string_view key);

  [[nodiscard]] std::string der() const;
  // Makes a server's end of TLS pass for `host`, a name or an address.
  void impersonate(SSL* server, const std::string& host) const;

 private:
  [[nodiscard]] Certificate issue(const std::string& host) const;

  PrivateKey key_;
  Certificate certificate_;
  bool is_ours_ = false;
  PrivateKey leaf_key_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Certificate> leaves_;
};

}  // namespace sandlock::proxy
