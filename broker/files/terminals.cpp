#include "broker/files/terminals.hpp"

#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/path.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace sandlock::broker {
namespace {

constexpr unsigned kAliasMajor = 5;
constexpr unsigned kMultiplexerMinor = 2;

bool is_device(const Fd& file, dev_t device) {
  struct stat info{};
  return fstat(file.get(), &info) == 0 && S_ISCHR(info.st_mode) && info.st_rdev == device;
}

bool is_gone(const Fd& file) {
  struct stat info{};
  return fstat(file.get(), &info) != 0 || info.st_nlink == 0;
}

Fd reopen_terminal(const Fd& file, int flags) {
  return checked_fd(open_path(fd_link(file.get()), flags));
}

// 0 if it has none.
dev_t controlling_terminal(pid_t pid) {
  constexpr size_t kField = 4;  // after the name
  const std::string line = read_file(cat("/proc/", pid, "/stat")).value_or("");
  const auto fields = words(std::string_view(line).substr(line.rfind(')') + 1));
  return fields.size() > kField ? to_number<unsigned>(fields[kField]).value_or(0) : 0;
}

}  // namespace

bool Terminals::is_controlling_alias(const Found& found) {
  return found.is(S_IFCHR) && found.info.st_rdev == makedev(kAliasMajor, 0);
}

Fd Terminals::open_own(const Found& found, int flags) {
  if (!context_.brokered->own_terminals || !found.is(S_IFCHR)) return {};
  if (found.info.st_rdev != makedev(kAliasMajor, kMultiplexerMinor)) {
    const auto held = slaves_.find({found.info.st_dev, found.info.st_ino});
    if (held == slaves_.end() || is_gone(held->second)) return {};
    return reopen_terminal(held->second, flags);
  }
  std::erase_if(slaves_, [](const auto& entry) { return is_gone(entry.second); });
  Fd master = checked_fd(open_path("/dev/ptmx", flags));
  unsigned number = 0;
  checked(ioctl(master.get(), TIOCGPTN, &number));
  Fd slave = checked_fd(open_path(cat("/dev/pts/", number), O_PATH));
  const FileId id = file_id(slave.get());
  slaves_[id] = std::move(slave);
  return master;
}

Fd Terminals::open_controlling(const Call& call, int flags) const {
  const dev_t device = controlling_terminal(call.thread());
  if (device == 0) throw CallError{ENXIO};
  const pid_t session = getsid(call.thread());
  if (session == getsid(0)) return {};
  // Two devpts mounts share their numbers, so a terminal that the session has open comes first.
  for (const pid_t pid : {call.thread(), session}) {
    for (const int stream : {0, 1, 2}) {
      const Fd file = open_path(cat("/proc/", pid, "/fd/", stream), O_PATH);
      if (is_device(file, device)) return reopen_terminal(file, flags);
    }
  }
  const Fd named = open_inside(context_.init.root.get(), cat("/dev/pts/", minor(device)), O_PATH);
  if (!is_device(named, device)) throw CallError{ENXIO};
  return reopen_terminal(named, flags);
}

}  // namespace sandlock::broker
