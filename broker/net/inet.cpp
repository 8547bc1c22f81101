#include "broker/net/inet.hpp"

#include <linux/filter.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "broker/net/dns.hpp"
#include "broker/net/serving.hpp"
#include "broker/net/tables.hpp"

namespace sandlock::broker {
namespace {

constexpr std::uint16_t kDnsPort = 53;
constexpr size_t kMostDetours = 1024;
constexpr size_t kMostRemembered = 1024;

}  // namespace

const InetGate::Detour* InetGate::detour(ino_t socket) const {
  const auto found = detours_.find(socket);
  return found == detours_.end() ? nullptr : &found->second;
}

bool InetGate::is_for_resolver(const Call& call, const rules::Connect& access) const {
  if (access.peer.port != kDnsPort) return false;
  const rules::NetworkRules& network = call.rules().network();
  const bool sees_names = network.has_names() || (context_.audited && network.resolves_any_name());
  if (!sees_names && call.rules().decide(access).allowed()) return false;
  // Under --chroot, the sandbox has a resolv.conf of its own.
  return context_.own_root ||
         std::ranges::count(ResolverConfig::read().servers, access.peer.as_peer().ip) > 0;
}

const Resolver& InetGate::resolver(const Call& call) {
  if (!resolver_) {
    const auto last_asker = [asker = asker_] {
      const std::lock_guard lock(asker->mutex);
      return asker->actor;
    };
    std::vector<std::string> gateways;
    for (const auto& [place, is_callers] : context_.gateways) {
      if (is_callers) gateways.push_back(place.host);
    }
    resolver_.emplace(call.source().oversight, names_, last_asker, std::move(gateways));
  }
  return *resolver_;
}

bool InetGate::must_restrict_senders(const Call& call) {
  return !call.rules().network().connects() && !call.rules().network().opens_ports();
}

void InetGate::restrict_senders(const Call& call, int socket) {
  if (call.rules().network().is_local()) return receive_only_from_loopback(socket);
  checked(setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3));
  std::array<sock_filter, 4> only_resolver{
      {BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0),  // the sender's port
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, resolver(call).endpoint(Transport::Udp).port, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, UINT32_MAX), BPF_STMT(BPF_RET | BPF_K, 0)}};
  const sock_fprog program{only_resolver.size(), only_resolver.data()};
  const int on = 1;
  checked(setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program));
  checked(setsockopt(socket, SOL_SOCKET, SO_LOCK_FILTER, &on, sizeof on));
}

Address InetGate::steer_to_resolver(const Call& call, const Socket& socket, const Address& asked) {
  {
    const std::lock_guard lock(asker_->mutex);
    asker_->actor = call.actor();
  }
  const Endpoint& ours = resolver(call).endpoint(socket.transport());
  if (socket.type == SOCK_DGRAM) {
    if (detours_.size() >= kMostDetours) detours_.erase(detours_.begin());
    detours_[socket.inode] = {ours, asked};
  }
  return Address::inet(socket.domain, ours);
}

std::optional<Endpoint> InetGate::own_receiver(const Call& call, const Socket& socket,
                                               rules::Connect access) const {
  const Endpoint peer = access.peer.as_peer();
  access.own_listener = true;
  if (!call.rules().network().is_local() || !peer.ip.is_loopback() ||
      !call.rules().decide(access).allowed()) {
    return std::nullopt;
  }
  const bool is_udp = access.transport == Transport::Udp;
  const auto found =
      own_.find(access.transport, peer, is_udp ? Address::of(socket.fd.get()).endpoint().port : 0);
  // Or a client that tries both of localhost's addresses could take the host's server for its own.
  const IpAddress other = peer.ip.is_v4() ? IpAddress().loopback() : loopback_v4();
  if (!found && !is_udp && call.rules().network().is_private() &&
      own_.find(Transport::Tcp, {other, peer.port})) {
    throw CallError{ECONNREFUSED};
  }
  return found;
}

// Each further fact costs a look at the machine, so it is found out only if it could matter.
void InetGate::require_reachable(const Call& call, rules::Connect access, bool connecting) const {
  const Endpoint peer = access.peer.as_peer();
  rules::Decision decision = call.rules().decide(access);
  if (decision.allowed()) return;
  access.names = names_->of(peer.ip);
  decision = call.rules().decide(access);
  if (decision.allowed()) return;
  const rules::NetworkRules& network = call.rules().network();
  const bool may_be_own = network.is_local() && peer.ip.is_loopback() && decision.remedy;
  // What a program that waits for its server expects to hear.
  if (may_be_own && receivers(access.transport, peer).empty()) throw CallError{ECONNREFUSED};

  // The C library connects UDP sockets to port 0 or 65535 only to rank addresses.
  if (access.transport == Transport::Udp && (peer.port == 0 || peer.port == UINT16_MAX)) {
    throw CallError{EACCES};
  }
  // The sandbox's own server may have another port next time.
  if (decision.remedy && peer.ip.is_loopback() && !network.is_local() &&
      own_.find(access.transport, peer)) {
    decision.remedy = {"net_local", "true"};
  }
  const char* operation = connecting ? "connect" : "send";
  // Whoever owns a name can point it into this network, so a person is shown such an address.
  rules::Connect shown = access;
  rules::Decision as_shown = decision;
  if (!peer.ip.is_public()) shown.names.clear();
  if (decision.remedy && decision.remedy->option == "net_allow")
    as_shown.remedy = {"net_allow", shown.as_rule()};
  if (call.is_excused(operation, shown.as_rule(), as_shown)) return;
  // On a loopback of its own, that port is simply not in use.
  call.refuse(operation, access.as_rule(), decision,
              may_be_own && network.is_private() ? ECONNREFUSED : EACCES);
}

void InetGate::record_connection(const Call& call, rules::Connect access) {
  const Endpoint peer = access.peer.as_peer();
  if (access.transport == Transport::Udp) {
    // Each datagram comes here, and so does the C library's ranking of addresses.
    if (sent_to_.size() >= kMostRemembered) sent_to_.clear();
    if (peer.port == 0 || peer.port == UINT16_MAX ||
        !sent_to_.emplace(call.thread(), peer.text()).second)
      return;
  }
  access.names = names_->of(peer.ip);
  call.events().add("connect", call.actor(),
                    {{"target", access.as_rule()}, {"address", peer.text()}});
}

const Gateway* InetGate::gateway_at(const Redirected& connection) const {
  const auto found = std::ranges::find_if(context_.gateways, [&](const Gateway& gateway) {
    return gateway.place.port == connection.peer.port &&
           (gateway.place.host == connection.peer.ip.text() ||
            std::ranges::count(connection.names, gateway.place.host) > 0);
  });
  return found == context_.gateways.end() ? nullptr : &*found;
}

std::optional<Redirected> InetGate::interception(const Call& call,
                                                 const rules::Connect& access) const {
  if (!context_.proxy) return std::nullopt;
  const Endpoint peer = access.peer.as_peer();
  Redirected connection{.peer = peer, .names = names_->of(peer.ip)};
  connection.is_gateway = access.transport == Transport::Tcp && gateway_at(connection) != nullptr;
  const auto intercepts = [&](const std::string& host) {
    return call.rules().http().intercepts(host, peer.port);
  };
  if (!connection.is_gateway && !intercepts(peer.ip.text()) &&
      std::ranges::none_of(connection.names, intercepts)) {
    return std::nullopt;
  }
  // What the sandbox says to itself is its own affair.
  if (peer.ip.is_loopback() && !own_.is_empty()) {
    const std::vector<ino_t> found = receivers(access.transport, peer);
    const auto is_own = [this](ino_t inode) { return own_.owns(inode); };
    if (!found.empty() && std::ranges::all_of(found, is_own)) return std::nullopt;
    if (std::ranges::any_of(found, is_own)) throw CallError{EACCES};  // it might be sent a value
  }
  return connection;
}

Destination InetGate::send_to_proxy(const Call& call, const Socket& socket, const Address& address,
                                    Redirected connection) {
  const rules::Connect access{Transport::Tcp, address.endpoint(), connection.names};
  const rules::Decision decision = call.rules().decide(access);
  const Gateway* gateway = gateway_at(connection);
  // The judge decides each host behind a gateway.
  if (gateway == nullptr || !gateway->is_callers || !decision.remedy) {
    require_reachable(call, access, /*connecting=*/true);
  }
  if (call.events().is_on()) record_connection(call, access);
  // An HTTP rule for every host may cover the gateway too, and does not mean all behind it.
  connection.is_open = decision.allowed() && !call.rules().http().filters(connection.peer.port);
  connection.actor = call.actor();
  const Address server =
      access.peer.ip.is_unspecified() ? Address::inet(address.family(), connection.peer) : address;
  if (!redirector_) redirector_.emplace(context_.proxy.get(), call.source().oversight);
  return redirector_->redirect(socket, server, std::move(connection));
}

Destination InetGate::judge(const Call& call, const Socket& socket, const Address& address,
                            bool connecting) {
  if (connecting && address.family() == AF_UNSPEC) return {address};  // it disconnects
  const rules::Connect access{socket.transport(), address.endpoint()};
  Destination destination{address};
  if (const auto own = own_receiver(call, socket, access)) {
    if (call.events().is_on()) record_connection(call, access);
    destination.address = Address::inet(address.family(), *own);
    destination.is_screened = access.transport == Transport::Tcp && own_.has_screened_any();
  } else if (is_for_resolver(call, access)) {
    destination.address = steer_to_resolver(call, socket, address);
  } else if (auto connection = interception(call, access)) {
    if (access.transport == Transport::Tcp)
      return send_to_proxy(call, socket, address, std::move(*connection));
    // QUIC would pass the proxy by. A connect goes unrecorded, since resolvers rank addresses so.
    if (connecting) throw CallError{EACCES};
    call.refuse("send", access.as_rule(), rules::Decision::deny(), EACCES);
  } else {
    require_reachable(call, access, connecting);
    if (call.events().is_on()) record_connection(call, access);
    if (access.peer.ip.is_unspecified()) {
      destination.address = Address::inet(address.family(), access.peer.as_peer());
    }
  }
  if (access.transport == Transport::Udp) {
    const rules::NetworkRules& network = call.rules().network();
    // Left to itself, the kernel would bind it where anyone can reach it.
    if (!connecting && !network.connects() && !call.was_excused() &&
        Address::of(socket.fd.get()).endpoint().port == 0) {
      const IpAddress sent_to = destination.address.endpoint().ip;
      const Address local = Address::inet(socket.domain, {sent_to.loopback()});
      checked(::bind(socket.fd.get(), local.get(), local.size));
    }
    if (network.is_local()) own_.adopt(socket, context_.init.pid);
  }
  return destination;
}

}  // namespace sandlock::broker
