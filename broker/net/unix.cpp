#include "broker/net/unix.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "broker/files/file_broker.hpp"
#include "broker/net/tables.hpp"
#include "broker/net/unix_bind.hpp"
#include "protocol/places.hpp"

namespace sandlock::broker {
namespace {

struct stat stat_of(int fd) {
  struct stat info{};
  fstat(fd, &info);
  return info;
}

// A supervisor marks its socket with the sticky bit, so it is known under any name.
bool is_control_socket(int file) {
  return (stat_of(file).st_mode & S_ISVTX) != 0;
}

// A datagram connect tells a dead socket file from a live one, and the server never hears of it.
bool is_stale(const Address& address) {
  const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), address.get(), address.size) != 0 && errno == ECONNREFUSED;
}

}  // namespace

AllowedSockets::AllowedSockets(const Policy& policy)
    : has_hosts_paths_(policy.fs_mount.empty() && !policy.chroot && !policy.image) {
  for (const std::string& given : policy.unix_allow) add(open(given));
}

AllowedSockets::Entry AllowedSockets::open(const std::string& given) {
  const auto refuse = [&](std::string_view why) {
    return PolicyError(cat("--unix-allow ", quote(given), ": ", why));
  };
  Fd file = open_path(given, O_PATH);
  if (!file) throw refuse(describe_errno(errno) + "; start its server first");
  if (!S_ISSOCK(stat_of(file.get()).st_mode)) throw refuse("not a socket; name the socket itself");
  const std::string path = read_link(fd_link(file.get())).value_or("");
  const auto folders = protocol::runtime_folder_paths();
  if (is_control_socket(file.get()) || std::ranges::any_of(folders, [&](const auto& folder) {
        return real_path(folder) == parent_path(path);
      })) {
    throw refuse("a sandlock control socket cannot be granted, since it runs any command");
  }
  return {path, std::move(file)};
}

void AllowedSockets::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  entries_.push_back(std::move(entry));
}

std::string AllowedSockets::path_of(const rules::Rules& rules, const FileId& id) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [path, file] : entries_) {
    if (std::ranges::count(rules.sockets(), path) == 0) continue;
    if (file_id(file.get()) == id) return path;
    // Where the workload cannot replace it, a restarted server counts too.
    if (!has_hosts_paths_ ||
        rules.decide(rules::PathAccess{path, rules::Operation::Create}).allowed())
      continue;
    const Fd now = open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (now && file_id(now.get()) == id) return path;
  }
  return "";
}

Destination UnixGate::judge_abstract(const Call& call, const Socket& socket, const Address& address,
                                     const char* operation) {
  const std::string name = address.unix_name();
  rules::UnixConnect access{'@' + name.substr(1)};
  if (call.rules().decide(access).allowed()) return {address};
  // A name is free again once its socket closes, so it must still be open in the sandbox.
  const auto bound = own_names_.find({socket.type, name});
  access.own =
      bound != own_names_.end() && sockets_in_use(context_.init.pid).contains(bound->second);
  const rules::Decision decision = call.rules().decide(access);
  if (decision.allowed()) return {address, {}, access.own};
  // What a program that looks for a running copy of itself, or waits for its server, expects.
  if (!is_abstract_name_bound(name)) throw CallError{ECONNREFUSED};
  call.refuse(operation, access.path, decision, EPERM);
}

Fd UnixGate::find_file(const Call& call, const std::string& path) const {
  if (files_ == nullptr) return call.resolve(AT_FDCWD, path);
  Found found = files_->lookup.find(call, AT_FDCWD, path, Last::Follow);
  if (files_->judge.require_unguarded(call, rules::Operation::Read, found) ==
      rules::Cover::Hidden) {
    throw CallError{ECONNREFUSED};
  }
  return std::move(found.file);
}

Destination UnixGate::judge(const Call& call, const Socket& socket, const Address& address,
                            bool connecting) {
  if (connecting && address.family() == AF_UNSPEC) return {address};  // it disconnects
  const char* operation = connecting ? "connect" : "send";
  const std::string name = address.unix_name();
  if (name.empty()) throw CallError{EINVAL};
  if (name.starts_with('\0')) return judge_abstract(call, socket, address, operation);

  Fd file = find_file(call, name);
  if (!S_ISSOCK(stat_of(file.get()).st_mode)) throw CallError{ECONNREFUSED};
  const FileId id = file_id(file.get());
  const rules::UnixConnect access{.path = path_of(file.get()),
                                  .granted_as = allowed_.path_of(call.rules(), id),
                                  .own = own_files_.contains(id),
                                  .control = is_control_socket(file.get())};
  Destination destination{Address::path(fd_link(file.get())), std::move(file), access.own};
  const rules::Decision decision = call.rules().decide(access);
  if (!decision.allowed()) {
    if (is_stale(destination.address)) throw CallError{ECONNREFUSED};
    call.require_excuse(operation, access.path, decision, EACCES);
  }
  if (!access.own && call.events().is_on()) {
    call.events().add("connect", call.actor(), {{"target", protocol::write_bytes(access.path)}});
  }
  return destination;
}

BindPlace UnixGate::place_for(const Call& call, const std::string& path) const {
  if (files_ == nullptr) {
    // A long path is often given through /proc/self/fd, which would mean the helper's.
    if (!path.starts_with("/proc/")) return {call.file_of(AT_FDCWD), path};
    return {call.resolve(AT_FDCWD, parent_path(path)), last_name(path)};
  }
  Found entry = files_->lookup.find(call, AT_FDCWD, path, Last::Entry);
  if (entry.file) throw CallError{EADDRINUSE};
  files_->judge.require(call, rules::Operation::Create, entry);
  // Any other path could lead the kernel to another folder than the one that was judged.
  const bool fits = entry.path.size() < sizeof(sockaddr_un::sun_path);
  return {std::move(entry.folder), fits && path != entry.name ? entry.path : entry.name};
}

void UnixGate::bind_path(const Call& call, const Socket& socket, const std::string& path) {
  const BindPlace place = place_for(call, path);
  try {
    if (Fd file = bind_as_workload(context_, call, socket, path, place)) {
      const FileId id = file_id(file.get());
      own_files_[id] = std::move(file);
    }
  } catch (const CallError& failure) {
    if (failure.error != EACCES) throw;
    const std::string folder = path_of(call.resolve(AT_FDCWD, parent_path(path)).get());
    const rules::Decision decision =
        call.rules().decide(rules::PathAccess{folder, rules::Operation::Create});
    if (!decision.allowed()) call.record("bind", call.absolute(AT_FDCWD, path), decision);
    throw;
  }
}

void UnixGate::bind(const Call& call, const Socket& socket, const Address& address) {
  if (own_files_.size() + own_names_.size() >= prune_at_) {
    const std::set<ino_t> used = sockets_in_use(context_.init.pid);
    std::erase_if(own_names_, [&](const auto& entry) { return !used.contains(entry.second); });
    std::erase_if(own_files_, [](const auto& entry) {
      return stat_of(entry.second.get()).st_nlink == 0 ||
             is_stale(Address::path(fd_link(entry.second.get())));
    });
    prune_at_ = std::max(prune_at_, 2 * (own_files_.size() + own_names_.size()));
  }
  const std::string name = address.unix_name();
  if (!name.empty() && !name.starts_with('\0')) {
    bind_path(call, socket, name);
    return;
  }
  // With no name, the kernel picks an abstract one. That succeeds idly on an accepted socket, which
  // shows its listener's name but does not hold it.
  if (name.empty() && !Address::of(socket.fd.get()).unix_name().empty()) return;
  checked(::bind(socket.fd.get(), address.get(), address.size));
  own_names_[{socket.type, Address::of(socket.fd.get()).unix_name()}] = socket.inode;
}

}  // namespace sandlock::broker
