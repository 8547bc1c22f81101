// The broker opens the call's target once, judges that very file, and changes it through the
// descriptor. Nothing that the workload swaps meanwhile is looked at again.
#include "broker/metadata.hpp"

#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

#include <array>
#include <climits>

#include "base/text.hpp"
#include "broker/files/file_broker.hpp"
#include "confine/syscalls.hpp"

namespace sandlock::broker {
namespace {

// How a call names its file. `flags` is where its AT_* flags are, if it has any.
struct Naming {
  enum class By : std::uint8_t { Path, Link, Descriptor, At };
  By by;
  int flags = -1;
};
using enum Naming::By;

struct Target {
  Fd file;
  bool open = false;              // it is the caller's own descriptor, and not O_PATH
  std::vector<std::string> ways;  // see Found

  // For the calls that have no descriptor form that works with O_PATH.
  [[nodiscard]] std::string link() const { return fd_link(file.get()); }
};

// Makes the change. Its arguments start at `first`.
using Change = std::function<long(const Call&, const Target&, size_t first)>;

Target by_descriptor(const Call& call, int fd) {
  if (fd < 0) throw CallError{EBADF};
  if (!call.source().takes_fds) return {call.file_of(fd)};
  return {call.take_fd(fd), true};
}

// `files` is null where mounts keep the guards.
Target by_path(const FileBroker* files, const Call& call, int folder, const std::string& path,
               bool follow) {
  if (files == nullptr) return {call.resolve(folder, path, follow)};
  Found found = files->lookup.find(call, folder, path, follow ? Last::Follow : Last::Keep);
  return {.file = std::move(found.file), .ways = std::move(found.ways)};
}

Target find_target(const FileBroker* files, const Call& call, Naming naming,
                   bool null_is_descriptor) {
  if (naming.by == Descriptor) return by_descriptor(call, call.int_argument(0));
  if (naming.by != At) {
    return by_path(files, call, AT_FDCWD, call.read_string(call.argument(0)), naming.by == Path);
  }
  const int folder = call.int_argument(0);
  const int flags = naming.flags < 0 ? 0 : call.int_argument(naming.flags);
  if ((flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) != 0) throw CallError{EINVAL};
  const bool null = call.argument(1) == 0;
  if (null && null_is_descriptor && folder != AT_FDCWD) return by_descriptor(call, folder);
  const bool may_be_empty = (flags & AT_EMPTY_PATH) != 0;
  const std::string path = null && may_be_empty ? "" : call.read_string(call.argument(1));
  if (path.empty() && may_be_empty) return {call.file_of(folder)};
  return by_path(files, call, folder, path, (flags & AT_SYMLINK_NOFOLLOW) == 0);
}

struct Limits {
  const Context& context;
  WritableInodes& writable;
  const FileBroker* files;  // null where mounts keep the guards

  // Grants that can change go by name, which is sound while the broker makes every rename.
  [[nodiscard]] std::string granted_path(int file, const std::string& path) const {
    if (!context.adjustable) return writable.granted_path(file, path);
    // A stream from the host may have a name that also exists in the view.
    const bool is_foreign =
        context.init.root && !path.ends_with(" (deleted)") &&
        file_id(open_inside(context.init.root.get(), path, O_PATH | O_NOFOLLOW).get()) !=
            file_id(file);
    return is_foreign ? "" : path;
  }
};

void require_writable(const Limits& limits, const Call& call, const Target& target,
                      const char* operation) {
  if (limits.files != nullptr) {
    Found found = Found::of(duplicate(target.file.get()));
    found.ways.insert(found.ways.end(), target.ways.begin(), target.ways.end());
    limits.files->judge.require_unguarded(call, rules::Operation::Metadata, found);
  }
  const std::string path = path_of(target.file.get());
  if (!path.starts_with('/')) {
    // Pipes and sockets belong to nobody else. Anything nameless is too deep to be judged.
    if (path.starts_with("pipe:") || path.starts_with("socket:")) return;
    throw CallError{path.empty() ? ENAMETOOLONG : EPERM};
  }
  const rules::Decision decision = call.rules().decide(rules::PathAccess{
      path, rules::Operation::Metadata, limits.granted_path(target.file.get(), path)});
  if (decision.allowed()) return;
  struct stat info{};
  checked(fstat(target.file.get(), &info));
  if (info.st_nlink == 0 && path.starts_with("/memfd:")) return;
  const int error = std::string_view(operation) == "truncate" ? EACCES : EPERM;
  // No grant would help with someone else's file, or is wise for a device.
  const bool could_change = info.st_uid == geteuid() || access(target.link().c_str(), W_OK) == 0;
  if (!could_change || S_ISCHR(info.st_mode)) throw CallError{error};
  call.require_excuse(operation, path, decision, error);
}

long change_mode(const Call& call, const Target& target, size_t first) {
  const auto mode = static_cast<mode_t>(call.argument(first));
  if (target.open) return fchmod(target.file.get(), mode);
  struct stat info{};
  // Older kernels would change a link's own mode.
  if (fstat(target.file.get(), &info) == 0 && S_ISLNK(info.st_mode)) throw CallError{EOPNOTSUPP};
  return chmod(target.link().c_str(), mode);
}

long change_owner(const Context& context, const Call& call, const Target& target, size_t first) {
  auto uid = static_cast<uid_t>(call.argument(first));
  auto gid = static_cast<gid_t>(call.argument(first + 1));
  if (const auto& identity = context.view.identity) {
    // A user namespace maps one id of each kind.
    const auto outer = [&](unsigned id, unsigned inside, unsigned outside) {
      if (id != inside && id != UINT_MAX && !context.is_images_root) throw CallError{EINVAL};
      return id == inside ? outside : UINT_MAX;
    };
    uid = outer(uid, identity->uid, identity->outer_uid);
    gid = outer(gid, identity->gid, identity->outer_gid);
  }
  return target.open ? fchown(target.file.get(), uid, gid)
                     : fchownat(target.file.get(), "", uid, gid, AT_EMPTY_PATH);
}

using Times = std::array<timespec, 2>;

Times as_times(const Times& times) {
  return times;
}
Times as_times(const utimbuf& times) {
  return {{{times.actime, 0}, {times.modtime, 0}}};
}
Times as_times(const std::array<timeval, 2>& times) {
  const auto convert = [](const timeval& time) {
    if (time.tv_usec < 0 || time.tv_usec >= 1'000'000) throw CallError{EINVAL};
    return timespec{time.tv_sec, time.tv_usec * 1000};
  };
  return {convert(times[0]), convert(times[1])};
}

template <class Given>
long change_times(const Call& call, const Target& target, size_t first) {
  const std::uint64_t address = call.argument(first);
  const Times times = address == 0 ? Times{} : as_times(call.read<Given>(address));
  const timespec* wanted = address == 0 ? nullptr : times.data();
  return target.open ? futimens(target.file.get(), wanted)
                     : utimensat(target.file.get(), "", wanted, AT_EMPTY_PATH);
}

long set_attribute(const Call& call, const Target& target, std::uint64_t name, std::uint64_t value,
                   size_t size, int flags) {
  if (size > XATTR_SIZE_MAX) throw CallError{E2BIG};
  return setxattr(target.link().c_str(), call.read_string(name).c_str(),
                  call.read_bytes(value, size).data(), size, flags);
}

long set_attribute_plain(const Call& call, const Target& target, size_t first) {
  return set_attribute(call, target, call.argument(first), call.argument(first + 1),
                       call.argument(first + 2), call.int_argument(first + 3));
}

long set_attribute_at(const Call& call, const Target& target, size_t /*first*/) {
  struct Arguments {
    std::uint64_t value;
    std::uint32_t size;
    std::int32_t flags;
  };
  if (call.argument(5) < sizeof(Arguments)) throw CallError{EINVAL};
  const auto given = call.read<Arguments>(call.argument(4));
  return set_attribute(call, target, call.argument(3), given.value, given.size, given.flags);
}

long remove_attribute(const Call& call, const Target& target, size_t name) {
  return removexattr(target.link().c_str(), call.read_string(call.argument(name)).c_str());
}

long set_file_attributes(const Call& call, const Target& target, size_t first) {
  const size_t size = call.argument(first + 1);
  if (size > 4096) throw CallError{E2BIG};
  return syscall(call.number(), AT_FDCWD, target.link().c_str(),
                 call.read_bytes(call.argument(first), size).data(), size, 0);
}

long set_flags(const Call& call, const Target& target, size_t /*first*/) {
  struct stat info{};
  checked(fstat(target.file.get(), &info));
  if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) throw CallError{ENOTTY};
  const auto request = static_cast<unsigned>(call.argument(1));
  fsxattr value{};  // the flags are an int, whatever their request's number says
  call.read(call.argument(2), &value, request == FS_IOC_FSSETXATTR ? sizeof value : sizeof(int));
  const Fd reopened = target.open ? Fd() : open_path(target.link(), O_RDONLY | O_NONBLOCK);
  return ioctl(checked(target.open ? target.file.get() : reopened.get()), request, &value);
}

Verdict truncate_file(const Limits& limits, const Call& call) {
  const Target target = find_target(limits.files, call, {Path}, false);
  require_writable(limits, call, target, "truncate");
  // The caller's own limit, since ours is what the kernel would apply.
  rlimit limit{};
  checked(prlimit(call.thread(), RLIMIT_FSIZE, nullptr, &limit));
  if (call.argument(1) > limit.rlim_cur) throw CallError{EFBIG};
  const auto file = std::make_shared<Fd>(duplicate(target.file.get()));
  // It waits for anyone's lease.
  const auto act = [file](const Call& later) {
    const auto size = static_cast<off_t>(later.argument(1));
    return Verdict::error(truncate(fd_link(file->get()).c_str(), size) == 0 ? 0 : errno);
  };
  return limits.files != nullptr ? limits.files->wall.answer_apart(call, act)
                                 : answer_later(call, act);
}

}  // namespace

void add_metadata_routes(Routes& routes, const Context& context, WritableInodes& writable,
                         const FileBroker* files) {
  const Limits limits{context, writable, files};
  const auto handler = [&limits](const char* operation, Naming naming, Change change) {
    const bool times = std::string_view(operation) == "utime";
    return [limits, operation, naming, times, change = std::move(change)](const Call& call) {
      const Target target = find_target(limits.files, call, naming, times);
      require_writable(limits, call, target, operation);
      return Verdict::value(checked(change(call, target, naming.by == At ? 2 : 1)));
    };
  };
  using Forms = std::initializer_list<std::pair<const char*, Naming>>;
  const auto add = [&](const char* operation, const Change& change, Forms forms) {
    for (const auto& [name, naming] : forms) routes.add(name, handler(operation, naming, change));
  };

  add("chmod", change_mode,
      {{"chmod", {Path}}, {"fchmod", {Descriptor}}, {"fchmodat", {At}}, {"fchmodat2", {At, 3}}});
  add("chown", std::bind_front(change_owner, std::cref(context)),
      {{"chown", {Path}}, {"lchown", {Link}}, {"fchown", {Descriptor}}, {"fchownat", {At, 4}}});
  add("utime", change_times<utimbuf>, {{"utime", {Path}}});
  add("utime", change_times<std::array<timeval, 2>>, {{"utimes", {Path}}, {"futimesat", {At}}});
  add("utime", change_times<Times>, {{"utimensat", {At, 3}}});
  add("xattr", set_attribute_plain,
      {{"setxattr", {Path}}, {"lsetxattr", {Link}}, {"fsetxattr", {Descriptor}}});
  add("xattr", set_attribute_at, {{"setxattrat", {At, 2}}});
  add("xattr", remove_attribute,
      {{"removexattr", {Path}}, {"lremovexattr", {Link}}, {"fremovexattr", {Descriptor}}});
  add("xattr",
      [](const Call& call, const Target& target, size_t) {
        return remove_attribute(call, target, 3);
      },
      {{"removexattrat", {At, 2}}});
  add("flags", set_file_attributes, {{"file_setattr", {At, 4}}});
  for (const std::uint32_t request : {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR}) {
    routes.add("ioctl", request, handler("flags", {Descriptor}, set_flags));
  }
  if (files != nullptr ||
      context.enforcement.by(confine::Protection::Truncate) == confine::Mechanism::Seccomp) {
    routes.add("truncate", std::bind_front(truncate_file, limits));
  }
}

}  // namespace sandlock::broker
