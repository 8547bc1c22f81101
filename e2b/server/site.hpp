// Where the server is, and what the Host of a request means.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/net_rules.hpp"

namespace sandlock::e2b {

// One port of one sandbox.
struct SandboxPort {
  std::string id;
  std::uint16_t port = 0;
};

class Site {
 public:
  // `domain` is NAME[:PORT], or empty.
  Site(Endpoint address, bool has_tls, const std::string& domain);

  [[nodiscard]] std::string_view scheme() const { return has_tls_ ? "https" : "http"; }
  [[nodiscard]] std::string url() const;
  // The SDKs put "PORT-ID." or "api." before it.
  [[nodiscard]] const std::string& domain() const { return domain_; }
  // As for --net-deny: every address at which a program of this machine would reach the server.
  [[nodiscard]] std::vector<std::string> as_rules() const;

  // Nothing for the server's own name. Throws a Failure for a name that is not ours.
  [[nodiscard]] std::optional<SandboxPort> read_host(const std::string& header) const;

 private:
  Endpoint address_;
  bool has_tls_;
  std::string name_;
  std::string domain_;
};

// From a name that begins "PORT-ID.".
std::optional<SandboxPort> sandbox_port_of(std::string_view host_name);

}  // namespace sandlock::e2b
