#include "proxy/tls/interceptor.hpp"

#include <openssl/x509v3.h>

#include "policy/http_rules.hpp"
#include "policy/net_rules.hpp"
#include "proxy/secrets/base64.hpp"
#include "proxy/tls/trust.hpp"

namespace sandlock::proxy {
namespace {

// As ALPN lists them, each after its length.
constexpr std::string_view kAlpnHttp2 = "\2h2";
constexpr std::string_view kAlpnHttp1 = "\10http/1.1";

SslContext make_context(const SSL_METHOD* method) {
  SslContext context(SSL_CTX_new(method));
  require_ssl(context && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1,
              "set up TLS");
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_set_read_ahead(context.get(), 1);
  SSL_CTX_set_mode(context.get(),
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  return context;
}

}  // namespace

struct Interceptor::Handshake {
  const Interceptor& interceptor;
  Link& server;
  Interception result;
  bool has_greeted = false;

  // Which callback comes first depends on the version of TLS. Neither that nor a second hello may
  // change the name that the server was checked against.
  void note_name(const SSL* ssl) {
    const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    if (name == nullptr || has_greeted) return;
    const auto place = HostPort::parse(HostPort{name}.text());
    if (!place || place->host.starts_with('*')) throw SandboxError("it is not a host's name");
    result.host = place->host;
  }
};

Interceptor::Interceptor(const Authority& authority, std::vector<std::string> trusted)
    : authority_(authority),
      trusted_(std::move(trusted)),
      for_clients_(make_context(TLS_server_method())),
      for_servers_(make_context(TLS_client_method())) {
  SSL_CTX_set_cert_cb(for_clients_.get(), on_name, nullptr);
  SSL_CTX_set_alpn_select_cb(for_clients_.get(), on_protocols, nullptr);
}

void Interceptor::greet_server(Handshake& handshake, std::string_view protocols) const {
  Interception& result = handshake.result;
  if (std::exchange(handshake.has_greeted, true) || !result.failure.empty()) return;
  std::call_once(trust_loaded_, [this] { trust_only(for_servers_.get(), trusted_); });
  Ssl ssl(SSL_new(for_servers_.get()));
  SSL* const raw = ssl.get();
  require_ssl(ssl && expect_host(raw, result.host) &&
                  SSL_set_alpn_protos(raw, as_bytes(protocols), protocols.size()) == 0,
              "set up TLS");
  SSL_set_connect_state(raw);
  result.failure = handshake.server.start_tls(std::move(ssl));
  const unsigned char* chosen = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(raw, &chosen, &size);
  result.is_http2 = std::string_view(reinterpret_cast<const char*>(chosen), size) == "h2";
}

int Interceptor::on_name(SSL* ssl, void* /*unused*/) try {
  auto& handshake = *static_cast<Handshake*>(SSL_get_app_data(ssl));
  handshake.note_name(ssl);
  handshake.interceptor.authority_.impersonate(ssl, handshake.result.host);
  return 1;
} catch (const std::exception&) {
  return 0;
}

int Interceptor::on_protocols(SSL* ssl, const unsigned char** chosen, unsigned char* chosen_size,
                              const unsigned char* offered, unsigned offered_size,
                              void* /*unused*/) try {
  auto& handshake = *static_cast<Handshake*>(SSL_get_app_data(ssl));
  handshake.note_name(ssl);
  const std::string_view list(reinterpret_cast<const char*>(offered), offered_size);
  const bool offers_http2 = list.find(kAlpnHttp2) != list.npos;
  const bool offers_http1 = list.find(kAlpnHttp1) != list.npos;
  handshake.interceptor.greet_server(
      handshake, cat(offers_http2 ? kAlpnHttp2 : "", offers_http1 ? kAlpnHttp1 : ""));
  Interception& result = handshake.result;
  if (!result.failure.empty()) result.is_http2 = offers_http2 && !offers_http1;
  if (result.is_http2 ? !offers_http2 : !offers_http1) return SSL_TLSEXT_ERR_NOACK;
  const std::string_view name = (result.is_http2 ? kAlpnHttp2 : kAlpnHttp1).substr(1);
  *chosen = as_bytes(name);
  *chosen_size = name.size();
  return SSL_TLSEXT_ERR_OK;
} catch (const std::exception&) {
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

std::optional<Interception> Interceptor::intercept(Link& client, Link& server,
                                                   Interception wanted) const {
  Handshake handshake{*this, server, std::move(wanted)};
  Ssl ssl(SSL_new(for_clients_.get()));
  require_ssl(ssl && SSL_set_app_data(ssl.get(), &handshake) == 1, "set up TLS");
  SSL_set_accept_state(ssl.get());
  if (!client.start_tls(std::move(ssl)).empty()) return std::nullopt;
  greet_server(handshake, "");
  return std::move(handshake.result);
}

}  // namespace sandlock::proxy
