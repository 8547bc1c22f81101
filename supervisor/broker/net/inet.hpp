// Verdicts on TCP and UDP sockets. Refusals are recorded, and thrown as CallError.
#pragma once

#include <map>
#include <set>

#include "supervisor/broker/context.hpp"
#include "supervisor/broker/net/handles.hpp"
#include "supervisor/broker/net/resolver.hpp"

namespace sandlock::supervisor {

class InetGate {
 public:
  explicit InetGate(const BrokerContext& context);

  Destination judge(const Call& call, const Socket& socket, const Address& address,
                    bool connecting);
  void bind(const Call& call, const Socket& socket, const Address& address);
  void listen(const Call& call, const Socket& socket, int backlog);

  // A failed write binds a UDP socket with no call that we see. So with no rule that opens the
  // network, a new one is made deaf to all but our resolver, or under --net-local to all but
  // loopback.
  [[nodiscard]] bool must_deafen() const;
  void deafen(int socket);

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
    std::string program;
  };

  [[nodiscard]] bool is_for_resolver(Transport transport, const Endpoint& target) const;
  const Resolver& resolver();
  Address steer_to_resolver(const Call& call, const Socket& socket, const Address& asked);
  bool reaches_own_listener(Transport transport, const Endpoint& target);
  [[nodiscard]] bool may_listen(Transport transport, const Endpoint& local) const;
  [[noreturn]] void refuse_listening(const Call& call, const char* operation,
                                     const Endpoint& local);
  void adopt(const Socket& socket);

  const BrokerContext& context_;
  std::shared_ptr<NetworkRules> rules_;
  std::optional<Resolver> resolver_;
  std::shared_ptr<Asker> asker_ = std::make_shared<Asker>();
  std::map<ino_t, Detour> detours_;
  std::set<ino_t> own_;  // sockets that the sandbox has bound
  size_t prune_at_ = 1024;
};

}  // namespace sandlock::supervisor
