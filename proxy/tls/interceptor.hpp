// Standing in the middle of TLS.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "proxy/tls/authority.hpp"
#include "proxy/tls/link.hpp"

namespace sandlock::proxy {

struct Interception {
  std::string host;     // that the client asked for, and that the server has proved itself to be
  std::string failure;  // why the server cannot be used; empty if it can
  bool is_http2 = false;
};

// Safe from any thread.
class Interceptor {
 public:
  // `trusted` are in DER.
  Interceptor(const Authority& authority, std::vector<std::string> trusted);

  // Shakes hands with both, so that they speak one protocol. `wanted` has the host for a client
  // that names none, and any failure so far. Nothing if the client's handshake fails.
  std::optional<Interception> intercept(Link& client, Link& server, Interception wanted) const;

 private:
  struct Handshake;

  void greet_server(Handshake& handshake, std::string_view protocols) const;
  static int on_name(SSL* ssl, void* unused);
  static int on_protocols(SSL* ssl, const unsigned char** chosen, unsigned char* chosen_size,
                          const unsigned char* offered, unsigned offered_size, void* unused);

  const Authority& authority_;
  std::vector<std::string> trusted_;
  SslContext for_clients_;
  SslContext for_servers_;
  mutable std::once_flag trust_loaded_;  // only when needed, since parsing them all is slow
};

}  // namespace sandlock::proxy
