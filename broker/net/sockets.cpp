#include "broker/net/sockets.hpp"

#include <linux/netlink.h>
#include <poll.h>

#include <cstring>

#include "broker/net/message.hpp"
#include "broker/net/waiting.hpp"

namespace sandlock::broker {
namespace {

bool is_under_way(const Socket& socket, int error) {
  return error == EINPROGRESS || error == EALREADY || (error == EAGAIN && socket.domain == AF_UNIX);
}

bool is_stream(const Socket& socket) {
  return socket.type == SOCK_STREAM || socket.type == SOCK_SEQPACKET;
}

}  // namespace

Sockets::Sockets(Routes& routes, const Context& context, const AllowedSockets& allowed,
                 OwnPorts& own, const FileBroker* files)
    : handles_(std::make_shared<SocketHandles>(context.init.pid,
                                               context.enforcement.host().has_datagrams())),
      own_(own),
      inet_(context, own),
      serving_(context, own),
      unix_(context, allowed, files),
      send_backstop_(context.enforcement.host().abi >= 10),
      connect_backstop_(send_backstop_ && context.enforcement.by(confine::Protection::Tcp) ==
                                              confine::Mechanism::Landlock) {
  routes.add("socket", std::bind_front(&Sockets::on_socket, this));
  routes.add("socketpair", SocketHandles::on_socketpair);
  routes.add("connect", std::bind_front(&Sockets::on_connect, this));
  routes.add("bind", std::bind_front(&Sockets::on_bind, this));
  routes.add("listen", std::bind_front(&Sockets::on_listen, this));
  routes.add("accept", [this](const Call& call) { return on_accept(call, 0); });
  routes.add("accept4", [this](const Call& call) { return on_accept(call, call.int_argument(3)); });
  // The filter sends only SO_REUSEPORT.
  routes.add("setsockopt", [this](const Call& /*call*/) {
    own_.note_reuse_of_ports();
    return Verdict::proceed();
  });
  routes.add("getsockname", [this](const Call& call) { return on_name(call, false); });
  routes.add("getpeername", [this](const Call& call) { return on_name(call, true); });
  routes.add("sendto", std::bind_front(&Sockets::on_sendto, this));
  routes.add("sendmsg", [this](const Call& call) { return on_sendmsg(call, false); });
  routes.add("sendmmsg", [this](const Call& call) { return on_sendmsg(call, true); });
  routes.add("recvfrom", [this](const Call& call) { return on_receive(call, false); });
  routes.add("recvmsg", [this](const Call& call) { return on_receive(call, true); });
}

Destination Sockets::judge(const Call& call, const Socket& socket, const Address& address,
                           bool connecting) {
  if (!connecting && (address.size == 0 || is_stream(socket))) return {};  // it goes to the peer
  if (socket.is_inet()) return inet_.judge(call, socket, address, connecting);
  if (socket.domain == AF_UNIX) return unix_.judge(call, socket, address, connecting);
  sockaddr_nl link{};
  std::memcpy(&link, &address.storage, sizeof link);
  if (socket.domain != AF_NETLINK || link.nl_pid != 0) throw CallError{EACCES};
  return {address};
}

Verdict Sockets::on_socket(const Call& call) {
  handles_->check_kind(call);
  const bool holding = !call.source().takes_fds;
  // Otherwise the filter sends only UDP here.
  if (!holding && (send_backstop_ || !InetGate::must_restrict_senders(call)))
    return Verdict::proceed();
  const int type = call.int_argument(1);
  Fd made = checked_fd(Fd(socket(call.int_argument(0), type | SOCK_CLOEXEC, call.int_argument(2))));
  if (!holding) inet_.restrict_senders(call, made.get());
  const int number = call.give_fd(made.get(), (type & SOCK_CLOEXEC) != 0);
  if (holding) handles_->hold(std::move(made));
  return Verdict::value(number);
}

Verdict Sockets::on_connect(const Call& call) {
  auto found = handles_->find(call);
  const Address address = Address::read(call, call.argument(1), call.int_argument(2));
  if (!found) {
    if (address.family() != AF_UNIX) return Verdict::error(repeated_connect_error(call));
    return connect_backstop_ ? Verdict::proceed() : Verdict::error(EISCONN);
  }
  const auto destination = std::make_shared<Destination>(judge(call, *found, address, true));
  // To Landlock, a socket that we made belongs to the outside.
  if (destination->own && connect_backstop_ && call.source().takes_fds) return Verdict::proceed();

  const auto socket = std::make_shared<Socket>(std::move(*found));
  const auto finish = [socket, handles = handles_](int error) {
    // A blocking socket may try again. Any other is in an epoll set, which our copy would keep it
    // in.
    if (error == 0 || error == EINPROGRESS || (error != EAGAIN && !socket->blocking()))
      handles->let_go(*socket);
    socket->fd.reset();  // before the answer, so that the workload's close is the last
    return Verdict::error(error);
  };
  int error = EINPROGRESS;
  if (destination->is_screened) {
    error = own_.callers.connect(*socket, destination->address);
  } else if (!destination->is_under_way) {
    error = try_connect(*socket, destination->address);
  }
  if (!socket->blocking()) return finish(error);
  // On loopback the handshake is over by now.
  if (error == EINPROGRESS) error = try_connect(*socket, destination->address);
  if (!is_under_way(*socket, error)) return finish(error);

  return answer_later(call, [socket, destination, finish](const Call& later) {
    SocketWait wait(later, socket->fd.get(), SO_SNDTIMEO);
    const bool local = socket->domain == AF_UNIX;  // a full backlog gives no event
    for (;;) {
      if (const int stop = wait.pause(local ? 0 : POLLOUT, local ? EAGAIN : EINPROGRESS)) {
        return finish(stop);
      }
      const int result = try_connect(*socket, destination->address);
      if (!is_under_way(*socket, result)) return finish(result);
    }
  });
}

Verdict Sockets::on_bind(const Call& call) {
  handles_->sweep();
  const auto socket = handles_->find(call);
  if (!socket) return Verdict::error(EINVAL);
  const Address address = Address::read(call, call.argument(1), call.int_argument(2));
  if (socket->is_inet()) {
    serving_.bind(call, *socket, address);
  } else if (socket->domain == AF_UNIX) {
    unix_.bind(call, *socket, address);
  } else if (socket->domain == AF_NETLINK) {
    checked(bind(socket->fd.get(), address.get(), address.size));
  } else {
    return Verdict::error(EACCES);
  }
  return Verdict::value(0);
}

Verdict Sockets::on_listen(const Call& call) {
  const auto socket = handles_->find(call);
  if (!socket) return Verdict::value(0);  // it listens already
  if (socket->is_inet()) {
    serving_.listen(call, *socket, call.int_argument(1));
  } else if (socket->domain == AF_UNIX) {
    checked(listen(socket->fd.get(), call.int_argument(1)));
  } else {
    return Verdict::error(EACCES);
  }
  handles_->let_go(*socket);
  return Verdict::value(0);
}

// A workload that swaps the descriptor gives up only its own privacy.
Verdict Sockets::on_accept(const Call& call, int flags) {
  if (!own_.has_screened_any()) return Verdict::proceed();
  auto socket = handles_->find(call);
  const auto noted = socket ? own_.listener_at(socket->inode) : std::nullopt;
  if (!socket || !noted || !noted->first.is_screened) return Verdict::proceed();
  return own_.callers.accept(call, std::move(*socket), flags);
}

Verdict Sockets::on_name(const Call& call, bool of_peer) {
  if (!own_.has_moved_any(Transport::Tcp) && !own_.has_moved_any(Transport::Udp))
    return Verdict::proceed();
  return serving_.tell_name(call, handles_->find(call), of_peer);
}

Verdict Sockets::on_sendto(const Call& call) {
  auto socket = handles_->find(call);
  if (send_backstop_ && (!socket || is_stream(*socket))) return Verdict::proceed();
  if (!socket) return Verdict::error(EACCES);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the workload's address, not ours
  Message message{{{reinterpret_cast<void*>(call.argument(1)), call.argument(2)}}};
  message.to =
      judge(call, *socket, Address::read(call, call.argument(4), call.int_argument(5)), false);
  return send_message(call, std::move(*socket), std::move(message), call.int_argument(3),
                      [](const Call&, size_t sent) { return sent; });
}

Verdict Sockets::on_sendmsg(const Call& call, bool many) {
  auto socket = handles_->find(call);
  if (send_backstop_ && (!socket || is_stream(*socket))) return Verdict::proceed();
  if (!socket) return Verdict::error(EACCES);
  const int flags = call.int_argument(many ? 3 : 2);
  if (many && static_cast<unsigned>(call.argument(2)) == 0) return Verdict::value(0);

  const auto header = call.read<msghdr>(call.argument(1));
  const auto name = reinterpret_cast<std::uint64_t>(header.msg_name);
  if (send_backstop_ && name == 0 && !socket->is_inet()) return Verdict::proceed();
  Message message = Message::from_header(call, header);
  const auto name_size =
      std::min<socklen_t>(name == 0 ? 0 : header.msg_namelen, sizeof(sockaddr_storage));
  message.to = judge(call, *socket, Address::read(call, name, static_cast<int>(name_size)), false);
  // sendmmsg may stop after any message, and its caller goes on with the rest.
  return send_message(call, std::move(*socket), std::move(message), flags,
                      [many](const Call& sender, size_t sent) -> size_t {
                        if (!many) return sent;
                        const auto size = static_cast<unsigned>(sent);
                        sender.write(sender.argument(1) + offsetof(mmsghdr, msg_len), &size,
                                     sizeof size);
                        return 1;
                      });
}

// Nothing is decided here, so letting the kernel run the call is safe.
Verdict Sockets::on_receive(const Call& call, bool with_header) {
  const bool may_be_moved = own_.has_moved_any(Transport::Udp);
  if (!inet_.has_detours() && !may_be_moved) return Verdict::proceed();
  std::optional<Socket> socket;
  try {
    socket = handles_->find(call);
  } catch (const CallError&) {
    // Init gets its commands this way, and is closed to us as any process is that is not dumpable.
    return Verdict::proceed();
  }
  const int flags = call.int_argument(with_header ? 2 : 3);
  if (!socket || (flags & MSG_ERRQUEUE) != 0) return Verdict::proceed();
  if (const InetGate::Detour* detour = inet_.detour(socket->inode)) {
    return receive_message(call, std::move(*socket), with_header, flags,
                           [known = *detour](const Address& from) {
                             return from.endpoint() == known.resolver ? known.asked : from;
                           });
  }
  // The broker passes on no control data.
  if (!may_be_moved || !socket->is_inet() || socket->type != SOCK_DGRAM ||
      (with_header && call.read<msghdr>(call.argument(1)).msg_controllen != 0)) {
    return Verdict::proceed();
  }
  return receive_message(
      call, std::move(*socket), with_header, flags, [&own = own_](const Address& from) {
        const auto [ip, port] = from.endpoint();
        return ip.is_loopback() ? from.with_port(own.shown_port(Transport::Udp, port)) : from;
      });
}

}  // namespace sandlock::broker
