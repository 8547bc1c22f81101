#include "cli/learn/socket_watch.hpp"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <resolv.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstring>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::learn {
namespace {

constexpr std::uint16_t kDnsPort = 53;

struct Address {
  std::optional<InetUse> endpoint;
  std::string unix_name;
};

std::string identity_of(const Tracee& tracee) {
  return read_link(tracee.link_to(tracee.descriptor(0))).value_or("");
}

std::optional<Transport> transport_of(const Tracee& tracee) {
  std::array<char, 32> name{};
  getxattr(tracee.link_to(tracee.descriptor(0)).c_str(), "system.sockprotoname", name.data(),
           name.size() - 1);
  const std::string_view protocol = name.data();
  if (protocol.starts_with("TCP") || protocol.starts_with("MPTCP")) return Transport::Tcp;
  if (protocol.starts_with("UDP")) return Transport::Udp;
  return std::nullopt;
}

Address read_address(const Tracee& tracee, std::uint64_t address, std::uint64_t length) {
  union {
    sockaddr_storage any;
    sockaddr_in v4;
    sockaddr_in6 v6;
    sockaddr_un local;
  } raw{};
  const size_t size = std::min<size_t>(static_cast<socklen_t>(length), sizeof(sockaddr_un));
  if (size <= sizeof(sa_family_t) || !tracee.read(address, {reinterpret_cast<char*>(&raw), size})) {
    return {};
  }
  if (raw.any.ss_family == AF_UNIX) {
    const std::string name(raw.local.sun_path, size - sizeof(sa_family_t));
    return {.unix_name = name[0] == '\0' ? '@' + name.substr(1) : name.substr(0, name.find('\0'))};
  }
  const auto transport = transport_of(tracee);
  if (!transport || (raw.any.ss_family != AF_INET && raw.any.ss_family != AF_INET6)) return {};
  const IpAddress ip = raw.any.ss_family == AF_INET ? IpAddress::from_v4(&raw.v4.sin_addr)
                                                    : IpAddress::from_v6(&raw.v6.sin6_addr);
  return {InetUse{*transport, ip, ntohs(raw.v4.sin_port)}};
}

// The address of a socket, from the table that lists it: "0100007F:1F90".
std::optional<InetUse> local_address(const std::string& identity, Transport transport) {
  for (const std::string_view family : {"", "6"}) {
    const std::string table =
        read_file(cat("/proc/net/", transport == Transport::Tcp ? "tcp" : "udp", family))
            .value_or("");
    for (const std::string_view line : split(table, '\n')) {
      const auto fields = words(line);
      if (fields.size() < 10 || cat("socket:[", fields[9], ']') != identity) continue;
      const auto parts = split(fields[1], ':');
      std::array<std::uint32_t, 4> raw{};
      for (size_t at = 0; at < raw.size() && at * 8 < parts[0].size(); ++at) {
        raw.at(at) = to_number<std::uint32_t>(parts[0].substr(at * 8, 8), 16).value_or(0);
      }
      return InetUse{transport,
                     family.empty() ? IpAddress::from_v4(&raw) : IpAddress::from_v6(&raw),
                     to_number<std::uint16_t>(parts.back(), 16).value_or(0)};
    }
  }
  return std::nullopt;
}

bool is_name_service(std::string_view path) {
  return path.ends_with("/run/nscd/socket") || path.ends_with("/io.systemd.Resolve");
}

std::uint64_t number_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace

Completion SocketWatch::watch(const Tracee& tracee) {
  const auto& arguments = tracee.arguments;
  switch (tracee.number) {
    case SYS_connect:
      return on_reach(tracee, arguments[1], arguments[2]);
    case SYS_sendto:
      return on_reach(tracee, arguments[4], arguments[5]);
    case SYS_sendmsg:
    case SYS_sendmmsg: {
      const msghdr header = tracee.read_record<msghdr>(arguments[1]).value_or(msghdr{});
      return on_reach(tracee, number_of(header.msg_name), header.msg_namelen);
    }
    case SYS_bind:
      return on_bind(tracee);
    case SYS_listen:
      if (transport_of(tracee) != Transport::Tcp) return nullptr;
      return [this](const Tracee& after, std::int64_t result) {
        if (result == 0) note_server(after, Transport::Tcp);
      };
    case SYS_read:
    case SYS_recvfrom:
      return on_receive(tracee, arguments[1]);
    case SYS_recvmsg: {
      const msghdr header = tracee.read_record<msghdr>(arguments[1]).value_or(msghdr{});
      const auto first = tracee.read_record<iovec>(number_of(header.msg_iov));
      return first ? on_receive(tracee, number_of(first->iov_base)) : nullptr;
    }
    default:
      return nullptr;
  }
}

Completion SocketWatch::on_reach(const Tracee& tracee, std::uint64_t address, std::uint64_t size) {
  if (address == 0) {
    if (const auto peer = silent_peers_.extract(identity_of(tracee))) {
      uses_.reached.insert(peer.mapped());
    }
    return nullptr;
  }
  const Address peer = read_address(tracee, address, size);
  if (!peer.unix_name.empty()) return on_reach_unix(tracee, peer.unix_name, address);
  if (!peer.endpoint || peer.endpoint->port == 0) return nullptr;
  const InetUse endpoint = *peer.endpoint;
  if (endpoint.port == kDnsPort) {
    resolver_sockets_.insert(identity_of(tracee));
    return nullptr;
  }
  // A resolver connects to each address of a name, and sends nothing, only to sort them.
  if (tracee.number == SYS_connect && endpoint.transport == Transport::Udp &&
      (uses_.names.contains(endpoint.address) || endpoint.address.is_loopback())) {
    silent_peers_[identity_of(tracee)] = endpoint;
    return nullptr;
  }
  return [this, endpoint](const Tracee&, std::int64_t result) {
    if (result >= 0 || result == -EINPROGRESS) uses_.reached.insert(endpoint);
  };
}

Completion SocketWatch::on_reach_unix(const Tracee& tracee, const std::string& name,
                                      std::uint64_t address) {
  if (is_name_service(name)) {
    // A sandbox cannot reach these. Without them the command asks DNS, where we see the names.
    const std::uint64_t last = address + offsetof(sockaddr_un, sun_path) + name.size() - 1;
    tracee.write_byte(last, '?');
    return [last, byte = name.back()](const Tracee& after, std::int64_t) {
      after.write_byte(last, byte);
    };
  }
  std::string target = name;
  if (!name.starts_with('@')) {
    const auto use =
        explain::use_of_file(explain::Operation::Read, tracee.resolve(AT_FDCWD, name, true));
    if (!use || files_.created.contains(use->target)) return nullptr;
    target = use->target;
  }
  if (own_unix_.contains(target)) return nullptr;
  return [this, target](const Tracee&, std::int64_t result) {
    if (result >= 0 || result == -EAGAIN) uses_.unix_reached.insert(target);
  };
}

Completion SocketWatch::on_bind(const Tracee& tracee) {
  const Address own = read_address(tracee, tracee.arguments[1], tracee.arguments[2]);
  if (own.unix_name.starts_with('@')) {
    own_unix_.insert(own.unix_name);
  } else if (const auto use = explain::use_of_new_name(tracee, AT_FDCWD, own.unix_name)) {
    return [this, target = use->target, holder = use->holder](const Tracee&, std::int64_t result) {
      if (result == 0) files_.add(explain::Operation::Create, target, holder);
    };
  }
  if (!own.endpoint) return nullptr;
  return [this, endpoint = *own.endpoint](const Tracee& after, std::int64_t result) {
    if (result != 0) return;
    if (endpoint.port != 0) {
      bound_to_a_port_.insert(identity_of(after));
      uses_.served.insert(endpoint);
    } else if (endpoint.transport == Transport::Udp && endpoint.address.is_loopback()) {
      note_server(after, Transport::Udp);
    }
  };
}

void SocketWatch::note_server(const Tracee& tracee, Transport transport) {
  const std::string identity = identity_of(tracee);
  if (bound_to_a_port_.contains(identity)) return;
  if (const auto endpoint = local_address(identity, transport)) {
    uses_.served.insert(*endpoint);
    uses_.served_on_any_port.insert(*endpoint);
  }
}

Completion SocketWatch::on_receive(const Tracee& tracee, std::uint64_t buffer) {
  if (!resolver_sockets_.contains(identity_of(tracee))) return nullptr;
  return [this, buffer](const Tracee& after, std::int64_t result) {
    std::string message(std::clamp<std::int64_t>(result, 0, NS_MAXMSG), '\0');
    if (after.read(buffer, message)) note_answer(message);
  };
}

void SocketWatch::note_answer(std::string_view message) {
  if (message.size() < NS_HFIXEDSZ) return;
  const auto* begin = reinterpret_cast<const unsigned char*>(&message.front());
  const auto* end = begin + message.size();
  const auto word = [&](size_t at) -> size_t { return begin[at] * 256U + begin[at + 1]; };
  std::array<char, NS_MAXDNAME> asked{};
  const int size = dn_expand(begin, end, begin + NS_HFIXEDSZ, asked.data(), asked.size());
  const std::string name = lower(asked.data());
  if (size < 0 || word(4) != 1 || !is_host_name(name)) return;
  size_t at = NS_HFIXEDSZ + size + NS_QFIXEDSZ;
  for (size_t left = word(6); left > 0 && at < message.size(); --left) {
    const int owner = dn_skipname(begin + at, end);
    const size_t data = at + owner + NS_RRFIXEDSZ;
    if (owner < 0 || data > message.size()) return;
    const size_t type = word(data - NS_RRFIXEDSZ);
    const size_t length = word(data - 2);
    at = data + length;
    if (at > message.size()) return;
    if (type == ns_t_a && length == 4) uses_.names[IpAddress::from_v4(begin + data)].insert(name);
    if (type == ns_t_aaaa && length == 16) {
      uses_.names[IpAddress::from_v6(begin + data)].insert(name);
    }
  }
}

}  // namespace sandlock::learn
