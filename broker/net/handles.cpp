#include "broker/net/handles.hpp"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <array>

#include "base/path.hpp"
#include "base/text.hpp"
#include "base/tree.hpp"
#include "broker/net/tables.hpp"

namespace sandlock::broker {
namespace {

constexpr int kTypeFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

int option(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  checked(getsockopt(socket, SOL_SOCKET, name, &value, &size));
  return value;
}

ino_t socket_inode(int fd) {
  struct stat info{};
  checked(fstat(fd, &info));
  if (!S_ISSOCK(info.st_mode)) throw CallError{ENOTSOCK};
  return info.st_ino;
}

}  // namespace

Socket Socket::from(Fd fd) {
  const int raw = fd.get();
  return {std::move(fd), option(raw, SO_DOMAIN), option(raw, SO_TYPE), socket_inode(raw)};
}

bool Socket::blocking() const {
  return (fcntl(fd.get(), F_GETFL) & O_NONBLOCK) == 0;
}

int try_connect(const Socket& socket, const Address& address) {
  const int fd = socket.fd.get();
  const int flags = fcntl(fd, F_GETFL);
  if ((flags & O_NONBLOCK) == 0) fcntl(fd, F_SETFL, flags | O_NONBLOCK);
  const int error = connect(fd, address.get(), address.size) == 0 ? 0 : errno;
  if ((flags & O_NONBLOCK) == 0) fcntl(fd, F_SETFL, flags);
  return error;
}

int repeated_connect_error(const Call& call) {
  const ino_t inode = socket_inode(call.file_of(call.int_argument(0)).get());
  int error = ECONNREFUSED;  // one that has failed is in no table
  for_each_inet_socket(Transport::Tcp, [&](const TableEntry& entry) {
    if (entry.inode == inode) error = entry.state == TCP_SYN_SENT ? EALREADY : EISCONN;
    return entry.inode != inode;
  });
  return error;
}

std::set<ino_t> sockets_in_use(pid_t init) {
  std::set<ino_t> inodes;
  for (const ProcessInfo& member : descendants(init)) {
    const std::string folder = cat("/proc/", member.pid, "/fd/");
    for (const int fd : numbered_entries(folder)) {
      const std::string link = read_link(cat(folder, fd)).value_or("");
      if (!link.starts_with("socket:[")) continue;
      inodes.insert(to_number<ino_t>(link.substr(8, link.size() - 9)).value_or(0));
    }
  }
  return inodes;
}

std::optional<Socket> SocketHandles::find(const Call& call) {
  const int fd = call.int_argument(0);
  if (fd < 0) throw CallError{EBADF};
  if (call.source().takes_fds) return Socket::from(call.take_fd(fd));
  const ino_t inode = socket_inode(call.file_of(fd).get());
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(inode);
  if (found == held_.end()) return std::nullopt;
  return Socket::from(checked_fd(duplicate(found->second.get())));
}

void SocketHandles::let_go(const Socket& socket) {
  const std::lock_guard lock(mutex_);
  if (socket.type == SOCK_STREAM || socket.type == SOCK_SEQPACKET) held_.erase(socket.inode);
}

void SocketHandles::sweep() {
  const std::lock_guard lock(mutex_);
  if (held_.size() < 2) return;  // the one is the caller's
  const std::set<ino_t> used = sockets_in_use(init_);
  std::erase_if(held_, [&](const auto& entry) { return !used.contains(entry.first); });
  sweep_at_ = 2 * held_.size();
}

void SocketHandles::check_kind(const Call& call) const {
  const int domain = call.int_argument(0);
  const int type = call.int_argument(1) & ~kTypeFlags;
  const int protocol = call.int_argument(2);
  if (domain == AF_NETLINK && protocol == NETLINK_ROUTE) return;
  if (domain != AF_UNIX && domain != AF_INET && domain != AF_INET6) throw CallError{EAFNOSUPPORT};
  const bool tcp = type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP);
  const bool udp = type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP);
  if (domain != AF_UNIX && !tcp && !udp) throw CallError{EPROTONOSUPPORT};
  if (!datagrams_ && type != SOCK_STREAM && type != SOCK_SEQPACKET) throw CallError{EACCES};
}

void SocketHandles::hold(Fd socket) {
  constexpr size_t kSlack = 64;
  const ino_t inode = socket_inode(socket.get());
  std::unique_lock lock(mutex_);
  held_[inode] = std::move(socket);
  const bool crowded = held_.size() > sweep_at_ + kSlack;
  lock.unlock();
  if (crowded) sweep();
}

Verdict SocketHandles::on_socketpair(const Call& call) {
  const int flags = call.int_argument(1) & kTypeFlags;
  const auto [one, other] = make_socket_pair(SOCK_SEQPACKET | flags);
  const bool close_on_exec = (flags & SOCK_CLOEXEC) != 0;
  const std::array numbers{call.give_fd(one.get(), close_on_exec),
                           call.give_fd(other.get(), close_on_exec)};
  call.write(call.argument(3), numbers.data(), sizeof numbers);
  return Verdict::value(0);
}

}  // namespace sandlock::broker
