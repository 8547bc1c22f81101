#include "supervisor/broker/net/unix.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "protocol/places.hpp"
#include "supervisor/broker/net/unix_bind.hpp"

namespace sandlock::supervisor {
namespace {

struct stat stat_of(int fd) {
  struct stat info{};
  fstat(fd, &info);
  return info;
}

std::pair<dev_t, ino_t> id_of(int fd) {
  const struct stat info = stat_of(fd);
  return {info.st_dev, info.st_ino};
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

std::vector<AllowedSocket> AllowedSocket::open_all(const Policy& policy, const Layout& layout) {
  std::vector<AllowedSocket> all;
  for (const std::string& given : policy.unix_allow) {
    const auto refuse = [&](std::string_view why) {
      return PolicyError(cat("--unix-allow ", quote(given), ": ", why));
    };
    Fd file = open_path(given, O_PATH);
    if (!file) throw refuse(describe_errno(errno) + "; start its server first");
    if (!S_ISSOCK(stat_of(file.get()).st_mode))
      throw refuse("not a socket; name the socket itself");
    const std::string path = read_link(fd_link(file.get())).value_or("");
    const auto folders = protocol::runtime_folder_paths();
    if (is_control_socket(file.get()) || std::ranges::any_of(folders, [&](const auto& folder) {
          return real_path(folder) == parent_path(path);
        })) {
      throw refuse("a sandlock control socket cannot be granted, since it runs any command");
    }
    const bool fixed = policy.fs_mount.empty() && !policy.chroot &&
                       !is_granted(layout, path, confine::Access::Write);
    all.push_back({path, std::move(file), fixed});
  }
  return all;
}

bool UnixGate::is_allowed(const FileId& id) const {
  return std::ranges::any_of(allowed_, [&](const AllowedSocket& allowed) {
    if (id_of(allowed.file.get()) == id) return true;
    const Fd now =
        allowed.follow ? open_resolved(AT_FDCWD, allowed.path, O_PATH, RESOLVE_NO_SYMLINKS) : Fd();
    return now && id_of(now.get()) == id && !is_control_socket(now.get());
  });
}

Destination UnixGate::judge(const Call& call, const Socket& socket, const Address& address,
                            bool connecting) {
  if (connecting && address.family() == AF_UNSPEC) return {address};  // it disconnects
  const char* operation = connecting ? "connect" : "send";
  const std::string name = address.unix_name();
  if (name.empty()) throw CallError{EINVAL};

  if (name.starts_with('\0')) {
    if (context_.enforcement.by(confine::Protection::Abstract) == confine::Mechanism::None) {
      return {address};
    }
    // A name is free again once its socket closes, so it must still be open in the sandbox.
    const auto found = own_names_.find({socket.type, name});
    if (found != own_names_.end() && sockets_in_use(context_.init).contains(found->second)) {
      return {address, {}, true};
    }
    context_.record(call, operation, '@' + name.substr(1));
    throw CallError{EPERM};
  }

  Fd file = call.resolve(AT_FDCWD, name);
  if (!S_ISSOCK(stat_of(file.get()).st_mode)) throw CallError{ECONNREFUSED};
  const FileId id = id_of(file.get());
  Destination destination{Address::path(fd_link(file.get())), std::move(file),
                          own_files_.contains(id)};
  if (destination.own || is_allowed(id)) return destination;
  if (is_stale(destination.address)) throw CallError{ECONNREFUSED};
  const std::string path = path_of(destination.pin.get());
  context_.record(call, operation, path,
                  is_control_socket(destination.pin.get())
                      ? std::vector<std::string>{}
                      : std::vector<std::string>{"--unix-allow", path});
  throw CallError{EACCES};
}

void UnixGate::bind_path(const Call& call, const Socket& socket, const std::string& path) {
  try {
    if (Fd file = bind_as_workload(context_, call, socket, path)) {
      const FileId id = id_of(file.get());
      own_files_[id] = std::move(file);
    }
  } catch (const CallError& failure) {
    if (failure.error != EACCES) throw;
    const std::string folder = path_of(call.resolve(AT_FDCWD, parent_path(path)).get());
    if (!is_granted(context_.layout, folder, confine::Access::Write)) {
      context_.record(call, "bind", call.absolute(AT_FDCWD, path), {"-w", folder});
    }
    throw;
  }
}

void UnixGate::bind(const Call& call, const Socket& socket, const Address& address) {
  if (own_files_.size() + own_names_.size() >= prune_at_) {
    const std::set<ino_t> used = sockets_in_use(context_.init);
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

}  // namespace sandlock::supervisor
