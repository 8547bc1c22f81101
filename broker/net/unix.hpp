// Verdicts on Unix sockets. Refusals are recorded, and thrown as CallError.
#pragma once

#include <map>

#include "broker/core/context.hpp"
#include "broker/net/handles.hpp"
#include "broker/net/unix_bind.hpp"

namespace sandlock::broker {

struct FileBroker;

// Every socket that --unix-allow has named so far; the rules say which still count. Safe from any
// thread.
class AllowedSockets {
 public:
  struct Entry {
    std::string path;  // free of links
    Fd file;           // held, so that its inode number cannot pass to another
  };

  explicit AllowedSockets(const Policy& policy);

  // Throws PolicyError for what is not a socket, or is a control socket.
  static Entry open(const std::string& given);
  void add(Entry entry);
  // The path by which this socket file was named; empty if it was not.
  [[nodiscard]] std::string path_of(const rules::Rules& rules, const FileId& id) const;

 private:
  bool has_hosts_paths_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
};

// A socket is reachable if the sandbox itself bound it, or the policy names it.
class UnixGate {
 public:
  // `files` is null where mounts keep the guards.
  UnixGate(const Context& context, const AllowedSockets& allowed, const FileBroker* files)
      : context_(context), allowed_(allowed), files_(files) {}

  Destination judge(const Call& call, const Socket& socket, const Address& address,
                    bool connecting);
  void bind(const Call& call, const Socket& socket, const Address& address);

 private:
  Destination judge_abstract(const Call& call, const Socket& socket, const Address& address,
                             const char* operation);
  [[nodiscard]] Fd find_file(const Call& call, const std::string& path) const;
  [[nodiscard]] BindPlace place_for(const Call& call, const std::string& path) const;
  void bind_path(const Call& call, const Socket& socket, const std::string& path);

  const Context& context_;
  const AllowedSockets& allowed_;
  const FileBroker* files_;
  std::map<FileId, Fd> own_files_;
  std::map<std::pair<int, std::string>, ino_t> own_names_;  // each type has its own abstract names
  size_t prune_at_ = 64;
};

}  // namespace sandlock::broker
