// Getting hold of the workload's sockets.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "broker/net/address.hpp"

namespace sandlock::broker {

// The same open socket as the workload's, whatever becomes of its descriptor meanwhile.
struct Socket {
  Fd fd;
  int domain = 0;
  int type = 0;
  ino_t inode = 0;

  static Socket from(Fd fd);
  [[nodiscard]] bool blocking() const;
  [[nodiscard]] Transport transport() const {
    return type == SOCK_STREAM ? Transport::Tcp : Transport::Udp;
  }
  [[nodiscard]] bool is_inet() const { return domain == AF_INET || domain == AF_INET6; }
};

// Where the broker sends a socket once it has judged the address that was asked for.
struct Destination {
  Address address;
  Fd pin;                     // the socket file that the address names through /proc
  bool own = false;           // a Unix socket of the sandbox, which Landlock would allow too
  bool is_screened = false;   // a TCP listener of the sandbox, which must know its callers
  bool is_under_way = false;  // the socket is being connected to it already
};

// Without pidfd_getfd the broker cannot fetch a socket, so it makes each one itself and keeps a
// copy for as long as it may be needed.
class SocketHandles {
 public:
  SocketHandles(pid_t init, bool datagrams) : init_(init), datagrams_(datagrams) {}

  // The socket in the call's first argument. Nothing for one that is no longer held.
  std::optional<Socket> find(const Call& call);
  // A stream is connected or listening. A copy would now keep it from closing.
  void let_go(const Socket& socket);
  // Closes the copies of sockets that the workload has closed, which frees their addresses.
  void sweep();

  // For socket(2): throws unless it is of a kind that the filter would have allowed.
  void check_kind(const Call& call) const;
  void hold(Fd socket);
  // A datagram pair could send to any address, so a SOCK_SEQPACKET pair stands in for it.
  static Verdict on_socketpair(const Call& call);

 private:
  pid_t init_;
  bool datagrams_;
  std::mutex mutex_;
  std::map<ino_t, Fd> held_;
  size_t sweep_at_ = 0;
};

// Returns an errno value. It never blocks, unless the workload flips the flag back meanwhile, and
// so stalls its own sandbox.
int try_connect(const Socket& socket, const Address& address);

// What connect says again about a TCP socket that is no longer held.
int repeated_connect_error(const Call& call);

// The inodes of the sockets that init's descendants have open.
std::set<ino_t> sockets_in_use(pid_t init);

}  // namespace sandlock::broker
