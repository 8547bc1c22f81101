// Putting the proxy between a workload's socket and the server that it asked for.
#pragma once

#include <chrono>
#include <map>

#include "broker/net/handles.hpp"
#include "broker/proxy/request_judge.hpp"

namespace sandlock::broker {

// The broker makes both connections, so the proxy needs no right to the network. Failures throw
// CallError.
class Redirector {
 public:
  Redirector(int control, std::shared_ptr<Oversight> oversight)
      : control_(control), judge_(std::move(oversight)) {}

  Destination redirect(const Socket& socket, const Address& server, Redirected connection);

 private:
  const Fd& listener_for(const IpAddress& loopback);
  void require_working_ipv6(const Fd& to_server, const IpAddress& address);

  int control_;
  RequestJudge judge_;
  std::map<IpAddress, Fd> listeners_;
  bool has_ipv6_worked_ = false;
  std::chrono::steady_clock::time_point ipv6_is_dead_until_;
};

}  // namespace sandlock::broker
