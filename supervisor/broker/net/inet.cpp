#include "supervisor/broker/net/inet.hpp"

#include <linux/filter.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "base/text.hpp"
#include "supervisor/broker/net/dns.hpp"
#include "supervisor/broker/net/tables.hpp"

namespace sandlock::supervisor {
namespace {

constexpr std::uint16_t kDnsPort = 53;
constexpr size_t kMostDetours = 1024;

Transport transport_of(const Socket& socket) {
  return socket.type == SOCK_STREAM ? Transport::Tcp : Transport::Udp;
}

// Every socket on this host that could take a packet for `target`.
std::vector<ino_t> receivers(Transport transport, const Endpoint& target) {
  std::vector<ino_t> inodes;
  for_each_inet_socket(transport, [&](const TableEntry& entry) {
    if (transport == Transport::Tcp && entry.state != TCP_LISTEN) return false;
    const IpAddress& ip = entry.local.ip;
    const bool wildcard = ip.is_unspecified() && (target.ip.is_v4() || !ip.is_v4());
    if (entry.local.port == target.port && (ip == target.ip || wildcard))
      inodes.push_back(entry.inode);
    return true;
  });
  return inodes;
}

}  // namespace

InetGate::InetGate(const BrokerContext& context)
    : context_(context), rules_(std::make_shared<NetworkRules>(context.policy)) {}

const InetGate::Detour* InetGate::detour(ino_t socket) const {
  const auto found = detours_.find(socket);
  return found == detours_.end() ? nullptr : &found->second;
}

bool InetGate::is_for_resolver(Transport transport, const Endpoint& target) const {
  if (target.port != kDnsPort) return false;
  const bool open = !rules_->denies(transport, target) && rules_->allows(transport, target);
  if (open && !rules_->has_names()) return false;
  // Under --chroot, the sandbox has a resolv.conf of its own.
  return context_.policy.chroot ||
         std::ranges::count(ResolverConfig::read().servers, target.ip) > 0;
}

const Resolver& InetGate::resolver() {
  if (!resolver_) {
    resolver_.emplace(
        rules_, [denials = context_.denials, asker = asker_](const std::string& name) {
          const std::lock_guard lock(asker->mutex);
          denials->record({"resolve", name, asker->program, 0, {"--net-allow", name}});
        });
  }
  return *resolver_;
}

bool InetGate::must_deafen() const {
  return !rules_->outbound() && context_.policy.net_allow_bind.empty() &&
         context_.policy.net_deny_bind.empty();
}

void InetGate::deafen(int socket) {
  // Neither setting can be undone without a capability.
  checked(setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3));
  if (context_.policy.net_local) return;
  std::array<sock_filter, 4> only_resolver{
      {BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0),  // the sender's port
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, resolver().endpoint(Transport::Udp).port, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, UINT32_MAX), BPF_STMT(BPF_RET | BPF_K, 0)}};
  const sock_fprog program{only_resolver.size(), only_resolver.data()};
  const int on = 1;
  checked(setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program));
  checked(setsockopt(socket, SOL_SOCKET, SO_LOCK_FILTER, &on, sizeof on));
}

Address InetGate::steer_to_resolver(const Call& call, const Socket& socket, const Address& asked) {
  {
    const std::lock_guard lock(asker_->mutex);
    asker_->program = call.program();
  }
  const Endpoint& ours = resolver().endpoint(transport_of(socket));
  if (socket.type == SOCK_DGRAM) {
    if (detours_.size() >= kMostDetours) detours_.erase(detours_.begin());
    detours_[socket.inode] = {ours, asked};
  }
  return Address::inet(socket.domain, ours);
}

bool InetGate::reaches_own_listener(Transport transport, const Endpoint& target) {
  if (!context_.policy.net_local || !target.ip.is_loopback()) return false;
  const std::vector<ino_t> found = receivers(transport, target);
  // What a program that waits for its server expects to hear.
  if (found.empty()) throw CallError{ECONNREFUSED};
  return std::ranges::all_of(found, [this](ino_t inode) { return own_.contains(inode); });
}

Destination InetGate::judge(const Call& call, const Socket& socket, const Address& address,
                            bool connecting) {
  if (connecting && address.family() == AF_UNSPEC) return {address};  // it disconnects
  const Transport transport = transport_of(socket);
  Endpoint target = address.endpoint();
  Destination destination{address};
  bool denied = rules_->denies(transport, target);
  if (target.ip.is_unspecified()) {  // the kernel takes it for this host
    target.ip = loopback_like(target.ip);
    destination.address = Address::inet(address.family(), target);
    denied = denied || rules_->denies(transport, target);
  }

  if (is_for_resolver(transport, target)) {
    destination.address = steer_to_resolver(call, socket, address);
  } else if (denied ||
             !(rules_->allows(transport, target) || reaches_own_listener(transport, target))) {
    const auto names =
        target.ip.is_loopback() ? std::vector<std::string>{} : rules_->names_of(target.ip);
    const std::string where = names.empty() ? target.text() : cat(names.front(), ':', target.port);
    const std::string rule = cat(transport == Transport::Udp ? "udp://" : "", where);
    // The C library connects UDP sockets to port 0 or 65535 only to rank addresses.
    if (transport == Transport::Tcp || (target.port != 0 && target.port != UINT16_MAX)) {
      context_.record(
          call, connecting ? "connect" : "send", rule,
          denied ? std::vector<std::string>{} : std::vector<std::string>{"--net-allow", rule});
    }
    throw CallError{EACCES};
  }

  if (transport == Transport::Udp) {
    // Left to itself, the kernel would bind it where anyone can reach it.
    if (!connecting && !rules_->outbound() && Address::of(socket.fd.get()).endpoint().port == 0) {
      const IpAddress sent_to = destination.address.endpoint().ip;
      const Address local = Address::inet(socket.domain, {loopback_like(sent_to)});
      checked(::bind(socket.fd.get(), local.get(), local.size));
    }
    if (context_.policy.net_local) adopt(socket);
  }
  return destination;
}

bool InetGate::may_listen(Transport transport, const Endpoint& local) const {
  return rules_->opens_port(transport, local.port) ||
         (context_.policy.net_local && local.ip.is_loopback() && !rules_->denies_port(local.port));
}

void InetGate::refuse_listening(const Call& call, const char* operation, const Endpoint& local) {
  std::vector<std::string> allow{"--net-allow-bind", local.port == 0 ? "*" : cat(local.port)};
  if (local.ip.is_loopback()) allow = {"--net-local"};
  if (rules_->denies_port(local.port)) allow.clear();
  context_.record(call, operation, local.text(), std::move(allow));
  throw CallError{EACCES};
}

void InetGate::adopt(const Socket& socket) {
  if (own_.size() >= prune_at_) {
    const std::set<ino_t> used = sockets_in_use(context_.init);
    std::erase_if(own_, [&](ino_t inode) { return !used.contains(inode); });
    prune_at_ = std::max(prune_at_, 2 * own_.size());
  }
  own_.insert(socket.inode);
}

void InetGate::bind(const Call& call, const Socket& socket, const Address& address) {
  const Transport transport = transport_of(socket);
  const Endpoint local = address.endpoint();
  // Clients bind to port 0 too. For TCP that receives nothing until it listens.
  const bool client =
      local.port == 0 &&
      (rules_->outbound() || (context_.policy.net_local && transport == Transport::Tcp));
  if (!client && !may_listen(transport, local)) refuse_listening(call, "bind", local);
  if (local.port != 0 && !rules_->opens_port(transport, local.port)) {
    // SO_REUSEPORT would otherwise give it a share of someone else's traffic.
    for (const ino_t inode : receivers(transport, local)) {
      if (!own_.contains(inode)) throw CallError{EADDRINUSE};
    }
  }
  checked(::bind(socket.fd.get(), address.get(), address.size));
  adopt(socket);
}

void InetGate::listen(const Call& call, const Socket& socket, int backlog) {
  if (socket.type != SOCK_STREAM) throw CallError{EOPNOTSUPP};
  const auto local = [&] { return Address::of(socket.fd.get()).endpoint(); };
  // Without a bind, the kernel would pick a port on every interface.
  const bool bound = own_.contains(socket.inode);
  if (!may_listen(Transport::Tcp, bound ? local() : Endpoint{})) {
    refuse_listening(
        call, "listen",
        {local().ip, bound && rules_->denies_port(local().port) ? local().port : std::uint16_t{0}});
  }
  checked(::listen(socket.fd.get(), backlog));
  // A port that the kernel picked is given up by a failed connect, and picked anew here.
  if (const Endpoint now = local(); !may_listen(Transport::Tcp, now)) {
    shutdown(socket.fd.get(), SHUT_RDWR);
    refuse_listening(call, "listen", now);
  }
  adopt(socket);
}

}  // namespace sandlock::supervisor
