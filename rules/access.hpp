// The questions that can be put to the rules, and their answer. A question carries every fact about
// the machine that the answer depends on, so the rules need look nothing up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "policy/http_path.hpp"
#include "policy/net_rules.hpp"

namespace sandlock::rules {

// A connection, or a datagram.
struct Connect {
  Transport transport = Transport::Tcp;
  Endpoint peer;
  // Neither of these can turn Allow into Deny, so they need be found out only after a Deny.
  std::vector<std::string> names;  // that lead to the peer's address
  bool own_listener = false;       // only the sandbox's own sockets would receive it

  // A rule that covers just this, by its name if it has one.
  [[nodiscard]] std::string as_rule() const;
};

// Port 0 stands for whichever the kernel picks.
struct Bind {
  Transport transport = Transport::Tcp;
  Endpoint local;
};
struct Listen {
  Transport transport = Transport::Tcp;
  Endpoint local;
};

struct Resolve {
  std::string name;  // lower case, with no final dot
};

// A connection that another proxy is asked to make, so its address is never seen.
struct Tunnel {
  std::string host;  // as in HostPort
  std::uint16_t port = 0;
};

struct Request {
  std::string method;
  std::string host;  // as in HostPort
  std::uint16_t port = 0;
  HttpPath path;
  std::vector<std::string> aliases;  // of an address that stands for a host; they can only deny
};

// A grant stays with its inode when that is renamed. A caller that has followed inodes gives the
// path that the file had by the grants' names, or "" if it lies in none of them.
using GrantedAs = std::optional<std::string>;

struct UnixConnect {
  std::string path;  // free of links; or '@' and an abstract name
  GrantedAs granted_as;
  bool own = false;      // the sandbox bound it
  bool control = false;  // it is a supervisor's
};

enum class Operation : std::uint8_t {
  Read,
  List,
  Execute,
  Write,  // this and the rest change something
  Create,
  Remove,
  Rename,
  Link,
  Metadata,
};

struct PathAccess {
  std::string path;  // free of links; for a change to a folder's entries, that folder
  Operation operation = Operation::Read;
  GrantedAs granted_as;
  bool is_public = false;  // every user may read it
};

using Access =
    std::variant<Connect, Bind, Listen, Resolve, Tunnel, Request, UnixConnect, PathAccess>;

// One more value of one option.
struct Remedy {
  std::string_view option;  // its name in Policy
  std::string value;        // as Option::set takes it

  // As they are typed on a command line.
  [[nodiscard]] std::vector<std::string> arguments() const;
  bool operator==(const Remedy&) const = default;
};

struct Decision {
  enum class Verdict : std::uint8_t { Allow, Deny };

  Verdict verdict = Verdict::Deny;
  std::optional<Remedy> remedy;  // what would allow it; nothing where no option would

  static Decision allow() { return {Verdict::Allow}; }
  static Decision deny(std::optional<Remedy> cure = {}) { return {Verdict::Deny, std::move(cure)}; }

  [[nodiscard]] bool allowed() const { return verdict == Verdict::Allow; }
  bool operator==(const Decision&) const = default;
};

}  // namespace sandlock::rules
