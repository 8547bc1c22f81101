// Relaying HTTP/2, stream by stream.
#pragma once

#include <string_view>

#include "proxy/relay/session.hpp"

namespace sandlock::proxy {

// How a client begins it.
inline constexpr std::string_view kHttp2Preface = "PRI * HTTP/2.0\r\n";

void relay_http2(Session& session, bool is_tls);

}  // namespace sandlock::proxy
