// One HTTP/1.1 request on a connection of its own. libcurl cannot be linked statically.
#pragma once

#include <optional>

#include "proxy/http/head.hpp"
#include "proxy/tls/openssl.hpp"
#include "puller/fetch/url.hpp"
#include "puller/shared/common.hpp"
#include "sandlock/error.hpp"

namespace sandlock::puller {

// Another try may succeed.
class PassingFailure : public SandboxError {
 public:
  using SandboxError::SandboxError;
};
// The server does not speak TLS.
class NoTls : public PassingFailure {
 public:
  using PassingFailure::PassingFailure;
};

class HttpClient {
 public:
  // Reads the caller's certificates, and those that Docker has for this registry.
  explicit HttpClient(const std::string& registry);

  // A POST if there is a `body`. `on_head` returns what takes the response's body, or null to leave
  // that unread.
  void request(const Url& url, const std::vector<proxy::Field>& fields, std::string_view body,
               const std::function<Sink(const proxy::Head&)>& on_head);

 private:
  proxy::SslContext tls_;
};

}  // namespace sandlock::puller
