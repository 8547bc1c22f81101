#include "broker/net/serving.hpp"

#include <linux/filter.h>

#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "broker/net/message.hpp"
#include "broker/net/tables.hpp"

namespace sandlock::broker {
namespace {

bool must_keep_to_loopback(const Call& call, Transport transport, const Endpoint& local) {
  return local.ip.is_unspecified() && !call.rules().network().opens_port(transport, local.port);
}

void keep_to_loopback(const Socket& socket) {
  const int fd = socket.fd.get();
  if (socket.type != SOCK_STREAM) return receive_only_from_loopback(fd);
  // Without a capability this can be set only once, so it fails if the workload came first.
  unsigned device = kLoopbackDevice;
  socklen_t size = sizeof device;
  setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &device, size);
  checked(getsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &device, &size));
  if (device != kLoopbackDevice) throw CallError{EACCES};
}

}  // namespace

// A filter, since disconnecting a UDP socket frees it of its device.
void receive_only_from_loopback(int socket) {
  std::array<sock_filter, 4> code{
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<unsigned>(SKF_AD_OFF + SKF_AD_IFINDEX)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kLoopbackDevice, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, UINT32_MAX), BPF_STMT(BPF_RET | BPF_K, 0)}};
  const sock_fprog program{code.size(), code.data()};
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
  checked(setsockopt(socket, SOL_SOCKET, SO_LOCK_FILTER, &on, sizeof on));
  // Ours may have been locked in already, and so may one of the workload's.
  std::array<sock_filter, 4> locked{};
  socklen_t length = locked.size();
  if (getsockopt(socket, SOL_SOCKET, SO_GET_FILTER, locked.data(), &length) != 0 ||
      std::memcmp(locked.data(), code.data(), sizeof code) != 0) {
    throw CallError{EACCES};
  }
}

Endpoint ServingGate::shown_address(const Socket& socket) const {
  const Endpoint real = Address::of(socket.fd.get()).endpoint();
  return {real.ip, own_.shown_port(socket.transport(), real.port)};
}

void ServingGate::note_listener(const Call& call, const Socket& socket) {
  const Endpoint shown = shown_address(socket);
  // Without pidfd_getfd, holding a listener in order to accept would keep it from closing.
  const bool is_screened = socket.type == SOCK_STREAM && call.source().takes_fds &&
                           call.rules().network().hides_port(shown.port);
  own_.note_listener(socket, {socket.transport(), shown.port,
                              Address::of(socket.fd.get()).endpoint(), is_screened});
  if (!call.events().is_on()) return;
  const char* scheme = socket.transport() == Transport::Udp ? "udp://" : "";
  call.events().add("listen", call.actor(), {{"target", scheme + shown.text()}});
}

void ServingGate::bind(const Call& call, const Socket& socket, const Address& address) {
  const rules::NetworkRules& network = call.rules().network();
  const Transport transport = socket.transport();
  const Endpoint local = address.endpoint();
  const rules::Decision decision = call.rules().decide(rules::Bind{transport, local});
  if (!decision.allowed()) call.require_excuse("bind", local.text(), decision, EACCES);
  // A client binds to port 0 too, and must go on reaching what the rules open.
  const bool may_be_client = local.port == 0 && (transport == Transport::Tcp || network.connects());
  if (!may_be_client && must_keep_to_loopback(call, transport, local)) keep_to_loopback(socket);

  if (local.port != 0 && network.moves_port(transport, local.port)) {
    own_.bind_moved(socket, address, context_.init.pid);
  } else {
    if (local.port != 0 && !network.opens_port(transport, local.port)) {
      // SO_REUSEPORT would otherwise give it a share of someone else's traffic.
      for (const ino_t inode : receivers(transport, local)) {
        if (!own_.owns(inode)) throw CallError{EADDRINUSE};
      }
    }
    checked(::bind(socket.fd.get(), address.get(), address.size));
    own_.adopt_bound(socket, context_.init.pid);
  }
  if (call.was_excused()) {
    std::erase_if(excused_, [this](const auto& entry) { return !own_.owns(entry.first); });
    excused_[socket.inode] = shown_address(socket).text();
  }
  if (transport == Transport::Udp && local.port != 0) note_listener(call, socket);
}

void ServingGate::listen(const Call& call, const Socket& socket, int backlog) {
  if (socket.type != SOCK_STREAM) throw CallError{EOPNOTSUPP};
  const auto local = [&] { return shown_address(socket); };
  const auto decide = [&](const Endpoint& at) {
    // Whoever allowed the bind meant the listening too.
    const auto excused = excused_.find(socket.inode);
    if (excused != excused_.end() && excused->second == at.text()) return rules::Decision::allow();
    return call.rules().decide(rules::Listen{Transport::Tcp, at});
  };
  // Without a bind, the kernel would pick a port on every interface.
  const Endpoint before = own_.owns(socket.inode) ? local() : Endpoint{};
  if (const rules::Decision decision = decide(before); !decision.allowed()) {
    if (!decision.remedy) call.refuse("listen", before.text(), decision, EACCES);
    // A bind to a port of its own choice would have been refused, so the kernel picked this one.
    const Endpoint any_port{local().ip};
    call.require_excuse("listen", any_port.text(), decide(any_port), EACCES);
  }
  if (must_keep_to_loopback(call, Transport::Tcp, before)) keep_to_loopback(socket);
  checked(::listen(socket.fd.get(), backlog));
  // A port that the kernel picked is given up by a failed connect, and picked anew here.
  const Endpoint after = local();
  const bool has_widened = must_keep_to_loopback(call, Transport::Tcp, after) &&
                           !must_keep_to_loopback(call, Transport::Tcp, before);
  if (const rules::Decision decision = has_widened ? rules::Decision::deny() : decide(after);
      !decision.allowed() && (has_widened || !call.was_excused() || after.ip != before.ip)) {
    shutdown(socket.fd.get(), SHUT_RDWR);
    call.refuse("listen", after.text(), decision, EACCES);
  }
  own_.adopt(socket, context_.init.pid);
  note_listener(call, socket);
}

// Nothing is decided here, so letting the kernel run the call is safe.
Verdict ServingGate::tell_name(const Call& call, const std::optional<Socket>& socket,
                               bool of_peer) const {
  std::optional<Address> shown;
  if (socket && socket->is_inet()) {
    const Address real = (of_peer ? Address::peer_of : Address::of)(socket->fd.get());
    const auto [ip, port] = real.endpoint();
    const std::uint16_t asked = own_.shown_port(socket->transport(), port);
    if (asked != port && (!of_peer || ip.is_loopback())) shown = real.with_port(asked);
  } else if (!socket && !of_peer) {
    if (const auto noted =
            own_.listener_at(file_id(call.file_of(call.int_argument(0)).get()).second)) {
      shown = Address::inet(noted->second, {noted->first.real.ip, noted->first.port});
    }
  }
  if (!shown) return Verdict::proceed();
  write_address(call, *shown, call.argument(1), call.argument(2));
  return Verdict::value(0);
}

}  // namespace sandlock::broker
