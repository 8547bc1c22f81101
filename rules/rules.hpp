// What a policy allows. The broker, --explain, `learn` and `serve` all ask here. Rules never change
// and do no I/O, so any thread may ask.
#pragma once

#include <string>
#include <vector>

#include "rules/access.hpp"
#include "rules/files.hpp"
#include "rules/http.hpp"
#include "rules/network.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::rules {

// What the paths of a policy came to on this machine. All are free of links.
struct ResolvedPaths {
  std::vector<Grant> grants;
  std::vector<std::string> denied;    // --fs-deny
  std::vector<std::string> sockets;   // --unix-allow
  std::vector<std::string> excepted;  // --fs-except
};

// The calls that the filter must trap for these rules, beyond those that it always does.
struct Needs {
  bool sends = false;     // sendmsg, since some address is open
  bool receives = false;  // so that our DNS answers seem to come from the name server
  bool paths = false;     // every call that takes one, to record those that are refused
  bool names = false;     // getsockname and its kin, to show ports as they were asked for
  bool affinity = false;  // for --cpu-cores

  bool operator==(const Needs&) const = default;
};

class Rules {
 public:
  // Throws PolicyError for a rule that cannot be parsed. See NetworkRules for `is_literal`.
  explicit Rules(const Policy& policy, ResolvedPaths paths = {}, bool is_literal = false);

  [[nodiscard]] Decision decide(const Access& access) const;
  // Allow only if `ceiling` allows everything that these rules do. The remedy is what it lacks;
  // there is none if these rules drop one of its denials.
  [[nodiscard]] Decision within(const Rules& ceiling) const;
  [[nodiscard]] Needs needs() const { return needs_; }

  [[nodiscard]] const FileRules& files() const { return files_; }
  [[nodiscard]] const std::vector<std::string>& sockets() const { return sockets_; }
  [[nodiscard]] const NetworkRules& network() const { return network_; }
  [[nodiscard]] const HttpRules& http() const { return http_; }

 private:
  [[nodiscard]] Decision decide_unix(const UnixConnect& access) const;

  FileRules files_;
  NetworkRules network_;
  HttpRules http_;
  std::vector<std::string> sockets_;
  bool open_abstract_;  // by --disable abstract-unix-socket-scope
  Needs needs_;
};

}  // namespace sandlock::rules
