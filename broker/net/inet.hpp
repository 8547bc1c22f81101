// Verdicts on where TCP and UDP sockets lead. Refusals are recorded, and thrown as CallError.
#pragma once

#include <map>
#include <set>

#include "broker/core/context.hpp"
#include "broker/net/own_ports.hpp"
#include "broker/net/redirector.hpp"
#include "broker/net/resolver.hpp"

namespace sandlock::broker {

class InetGate {
 public:
  InetGate(const Context& context, OwnPorts& own) : context_(context), own_(own) {}

  Destination judge(const Call& call, const Socket& socket, const Address& address,
                    bool connecting);

  // A failed write binds a UDP socket with no call that we see. So with no rule that opens the
  // network, a new one receives only from our resolver, or under --net-local from loopback.
  static bool must_restrict_senders(const Call& call);
  void restrict_senders(const Call& call, int socket);

  // For a socket that was steered to our resolver: the resolver, and the server that it asked for.
  struct Detour {
    Endpoint resolver;
    Address asked;
  };
  [[nodiscard]] bool has_detours() const { return !detours_.empty(); }
  [[nodiscard]] const Detour* detour(ino_t socket) const;

 private:
  // The program that asked last, for the resolver's thread.
  struct Asker {
    std::mutex mutex;
    Actor actor;
  };

  [[nodiscard]] bool is_for_resolver(const Call& call, const rules::Connect& access) const;
  const Resolver& resolver(const Call& call);
  Address steer_to_resolver(const Call& call, const Socket& socket, const Address& asked);
  // Nothing unless the sandbox itself receives there, and may reach that.
  [[nodiscard]] std::optional<Endpoint> own_receiver(const Call& call, const Socket& socket,
                                                     rules::Connect access) const;
  void require_reachable(const Call& call, rules::Connect access, bool connecting) const;
  [[nodiscard]] const Gateway* gateway_at(const Redirected& connection) const;
  // Nothing unless only the proxy may speak to it.
  [[nodiscard]] std::optional<Redirected> interception(const Call& call,
                                                       const rules::Connect& access) const;
  Destination send_to_proxy(const Call& call, const Socket& socket, const Address& address,
                            Redirected connection);
  void record_connection(const Call& call, rules::Connect access);

  const Context& context_;
  OwnPorts& own_;
  std::shared_ptr<AddressNames> names_ = std::make_shared<AddressNames>();
  std::optional<Resolver> resolver_;
  std::optional<Redirector> redirector_;
  std::shared_ptr<Asker> asker_ = std::make_shared<Asker>();
  std::map<ino_t, Detour> detours_;
  std::set<std::pair<pid_t, std::string>> sent_to_;
};

}  // namespace sandlock::broker
