// Finding out what a client speaks, and serving it to the end.
#pragma once

#include "proxy/relay/session.hpp"
#include "proxy/tls/interceptor.hpp"

namespace sandlock::proxy {

// It never throws: whatever goes wrong ends this one connection.
void serve_connection(Session& session, const protocol::proxy::Handover& handover,
                      const Interceptor& interceptor);

}  // namespace sandlock::proxy
