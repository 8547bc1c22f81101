// Collects the addresses, names and Unix sockets that a traced command uses.
#pragma once

#include <map>
#include <set>
#include <string>

#include "cli/learn/file_watch.hpp"
#include "cli/learn/tracee.hpp"
#include "policy/net_rules.hpp"

namespace sandlock::learn {

struct InetUse {
  Transport transport = Transport::Tcp;
  IpAddress address;
  std::uint16_t port = 0;

  auto operator<=>(const InetUse&) const = default;
};

struct SocketUses {
  std::set<InetUse> reached;
  std::set<InetUse> served;
  std::set<InetUse> served_on_any_port;  // those of `served` whose port the kernel chose
  std::map<IpAddress, std::set<std::string>> names;  // from the DNS answers that it got
  std::set<std::string> unix_reached;  // of outside servers; "@name" for an abstract one
};

class SocketWatch {
 public:
  static constexpr std::string_view kCalls =
      "connect bind listen sendto sendmsg sendmmsg recvfrom recvmsg";
  // Go takes its DNS answers with read(2), into a buffer of this size.
  static constexpr size_t kReadSize = 1232;

  explicit SocketWatch(FileUses& files) : files_(files) {}

  Completion watch(const Tracee& tracee);
  [[nodiscard]] const SocketUses& uses() const { return uses_; }

 private:
  Completion on_reach(const Tracee& tracee, std::uint64_t address, std::uint64_t size);
  Completion on_reach_unix(const Tracee& tracee, const std::string& name, std::uint64_t address);
  Completion on_bind(const Tracee& tracee);
  Completion on_receive(const Tracee& tracee, std::uint64_t buffer);
  void note_server(const Tracee& tracee, Transport transport);
  void note_answer(std::string_view message);

  FileUses& files_;
  SocketUses uses_;
  // Sockets are known by the text of their link under /proc.
  std::set<std::string> resolver_sockets_;
  std::set<std::string> bound_to_a_port_;
  std::map<std::string, InetUse> silent_peers_;
  std::set<std::string> own_unix_;
};

}  // namespace sandlock::learn
