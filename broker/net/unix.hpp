// Verdicts on Unix sockets. Refusals are recorded, and thrown as CallError.
#pragma once

#include <map>

#include "broker/core/context.hpp"
#include "broker/net/handles.hpp"
#include "broker/net/unix_bind.hpp"

namespace sandlock::broker {

struct FileBroker;

// One --unix-allow.
struct AllowedSocket {
  std::string path;     // free of links
  Fd file;              // held, so that its inode number cannot pass to another
  bool follow = false;  // the workload cannot replace it, so a restarted server counts too

  // Throws PolicyError for what is not a socket, or is a control socket.
  static std::vector<AllowedSocket> open_all(const Policy& policy, const rules::Rules& rules);
};

// A socket is reachable if the sandbox itself bound it, or the policy names it.
class UnixGate {
 public:
  // `files` is null where mounts keep the guards.
  UnixGate(const Context& context, const std::vector<AllowedSocket>& allowed,
           const FileBroker* files)
      : context_(context), allowed_(allowed), files_(files) {}

  Destination judge(const Call& call, const Socket& socket, const Address& address,
                    bool connecting);
  void bind(const Call& call, const Socket& socket, const Address& address);

 private:
  // The --unix-allow that this socket file is; empty if it is none.
  [[nodiscard]] std::string granted_path(const FileId& id) const;
  Destination judge_abstract(const Call& call, const Socket& socket, const Address& address,
                             const char* operation);
  [[nodiscard]] BindPlace place_for(const Call& call, const std::string& path) const;
  void bind_path(const Call& call, const Socket& socket, const std::string& path);

  const Context& context_;
  const std::vector<AllowedSocket>& allowed_;
  const FileBroker* files_;
  std::map<FileId, Fd> own_files_;
  std::map<std::pair<int, std::string>, ino_t> own_names_;  // each type has its own abstract names
  size_t prune_at_ = 64;
};

}  // namespace sandlock::broker
