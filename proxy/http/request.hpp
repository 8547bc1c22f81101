// What a request asks for, and making it say nothing else.
#pragma once

#include <string>

#include "protocol/proxy_messages.hpp"
#include "proxy/http/head.hpp"

namespace sandlock::proxy {

using protocol::proxy::Query;
using protocol::proxy::Ruling;

// Where a connection leads.
struct Route {
  std::string host;  // as in HostPort
  std::uint16_t port = 0;
  bool is_named = false;    // TLS or a tunnel has settled the host; else it is just the address
  bool is_private = false;  // by TLS, or to loopback
  bool is_gateway = false;  // each request names its own destination
};

// Fills in all but `id` and `carried`.
Query describe_request(const Head& request, const Route& route);
// For one that has been allowed.
void conform_request(Head& request, const Route& route, const Query& query, const Ruling& ruling);

bool asks_for_websocket(const Head& request);
inline bool takes_no_body(const Head& request) {
  return request.method == "GET" || request.method == "HEAD";
}

}  // namespace sandlock::proxy
