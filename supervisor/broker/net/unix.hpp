// Verdicts on Unix sockets. Refusals are recorded, and thrown as CallError.
#pragma once

#include <map>

#include "supervisor/broker/context.hpp"
#include "supervisor/broker/net/handles.hpp"

namespace sandlock::supervisor {

// One --unix-allow.
struct AllowedSocket {
  std::string path;     // free of links
  Fd file;              // held, so that its inode number cannot pass to another
  bool follow = false;  // the workload cannot replace it, so a restarted server counts too

  // Throws PolicyError for what is not a socket, or is a control socket.
  static std::vector<AllowedSocket> open_all(const Policy& policy, const Layout& layout);
};

// A socket is reachable if the sandbox itself bound it, or the policy names it.
class UnixGate {
 public:
  UnixGate(const BrokerContext& context, const std::vector<AllowedSocket>& allowed)
      : context_(context), allowed_(allowed) {}

  Destination judge(const Call& call, const Socket& socket, const Address& address,
                    bool connecting);
  void bind(const Call& call, const Socket& socket, const Address& address);

 private:
  using FileId = std::pair<dev_t, ino_t>;

  [[nodiscard]] bool is_allowed(const FileId& id) const;
  void bind_path(const Call& call, const Socket& socket, const std::string& path);

  const BrokerContext& context_;
  const std::vector<AllowedSocket>& allowed_;
  std::map<FileId, Fd> own_files_;
  std::map<std::pair<int, std::string>, ino_t> own_names_;  // each type has its own abstract names
  size_t prune_at_ = 64;
};

}  // namespace sandlock::supervisor
