#include "proxy/relay/connection.hpp"

#include <array>

#include "policy/net_rules.hpp"
#include "proxy/http/http1_reader.hpp"
#include "proxy/relay/http1.hpp"
#include "proxy/relay/http2.hpp"

namespace sandlock::proxy {
namespace {

constexpr int kTlsHandshakeRecord = 22;

// -1 if either side closes first, or if the server greets in a protocol that is not ours.
int first_byte(const Session& session) {
  const Link& server = session.server;
  const auto deadline = Clock::now() + kLongestSilence;
  std::array events{pollfd{session.client.socket(), POLLIN, 0},
                    pollfd{session.failure.empty() ? server.socket() : -1, POLLIN, 0}};
  if (server.input.empty()) await_events(events, deadline);
  // Only a server of HTTP/2 may speak first. Its settings are short, so they begin with a zero.
  const bool has_greeted = !server.input.empty() || events[1].revents != 0;
  if (has_greeted && (server.input.empty() ? server.peek() : server.input.front()) == 0) {
    events[1].events = POLLRDHUP;
    await_events(events, deadline);
  }
  return session.client.peek();
}

bool begins_with_http2(Session& session) {
  const std::string& input = session.client.input;
  const auto deadline = Clock::now() + kPatience;
  while (input.size() < kHttp2Preface.size() && kHttp2Preface.starts_with(input)) {
    if (session.client.has_ended() || !session.exchange(deadline)) return false;
  }
  return input.starts_with(kHttp2Preface);
}

void serve_tls(Session& session, const Interceptor& interceptor) {
  // What came in the clear must not pass for what came through TLS.
  if (!session.server.input.empty()) return;
  Route& route = session.route;
  const auto tls =
      interceptor.intercept(session.client, session.server, {route.host, session.failure});
  if (!tls) return;
  session.failure = tls->failure;
  if (route.is_named && tls->host != route.host) {
    session.failure = "the name in TLS is not the one that the tunnel was opened to";
  } else {
    route.host = tls->host;
  }
  route.is_named = route.is_private = true;
  if (tls->is_http2) return relay_http2(session, /*is_tls=*/true);
  relay_http1(session);
}

void serve_origin(Session& session, const Interceptor& interceptor) {
  const int first = first_byte(session);
  if (first < 0) return;
  if (first == kTlsHandshakeRecord) return serve_tls(session, interceptor);
  if (begins_with_http2(session)) return relay_http2(session, /*is_tls=*/false);
  relay_http1(session);
}

void serve_gateway(Session& session, const Interceptor& interceptor) {
  const std::optional<Tunnel> tunnel = relay_http1(session);
  if (!tunnel) return;
  if (!tunnel->is_inspected) return relay_bytes(session, Masker({}));
  // TLS reads the sockets itself, so nothing more may go into the buffers.
  Link& client = session.client;
  if (!client.input.empty() || !write_all(client.socket(), std::exchange(client.output, {}))) {
    return;
  }
  session.route = {tunnel->host, tunnel->port, /*is_named=*/true};
  serve_origin(session, interceptor);
}

}  // namespace

void serve_connection(Session& session, const protocol::proxy::Handover& handover,
                      const Interceptor& interceptor) try {
  const auto address = IpAddress::parse(handover.address);
  session.route = {.host = handover.address,
                   .port = handover.port,
                   .is_private = address && address->is_loopback() && !handover.is_gateway,
                   .is_gateway = handover.is_gateway};
  session.failure = session.server.await_connection();
  handover.is_gateway ? serve_gateway(session, interceptor) : serve_origin(session, interceptor);
} catch (const Malformed&) {       // NOLINT(bugprone-empty-catch)
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace sandlock::proxy
