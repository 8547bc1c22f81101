#include "broker/core/call.hpp"

#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/uapi.hpp"
#include "explain/cures.hpp"

namespace sandlock::broker {
namespace {

constexpr size_t kPage = 4096;

// Cuts `prefix` and the slashes after it off `path`, if it is there as whole components.
bool strip(std::string& path, std::string_view prefix) {
  if (!is_within(path, prefix)) return false;
  path.erase(0, path.find_first_not_of('/', prefix.size()));
  return true;
}

}  // namespace

Fd checked_fd(Fd fd) {
  // The kernel hands out the lowest free number, so a high one means that the table is filling.
  static const auto most = [] {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return std::min<rlim_t>(limit.rlim_cur / 4 * 3, 1U << 16U);
  }();
  if (static_cast<rlim_t>(checked(fd.get())) >= most) throw CallError{ENOBUFS};
  return fd;
}

std::string path_of(int fd) {
  thread_local const Fd folder = open_path("/proc/self/fd", O_PATH | O_DIRECTORY);
  return read_link(cat(fd), folder.get()).value_or("");
}

std::string Call::proc(std::string_view entry) const {
  return cat("/proc/", thread(), '/', entry);
}

std::string Call::status() const {
  return read_file(proc("status")).value_or("");
}

Actor Call::actor() const {
  return {to_number<pid_t>(proc_field(status(), "Tgid")).value_or(thread()), program()};
}

mode_t Call::file_mask() const {
  return to_number<mode_t>(proc_field(status(), "Umask"), 8).value_or(S_IRWXG | S_IRWXO);
}

pid_t Call::process() const {
  const auto pid = to_number<pid_t>(proc_field(status(), "Tgid"));
  if (!pid) throw CallError{ESRCH};
  return *pid;
}

std::string Call::program() const {
  return read_link(proc("exe")).value_or("?");
}

ssize_t Call::transfer(std::uint64_t address, void* ours, size_t size, bool writing) const {
  const iovec local{ours, size};
  const iovec remote{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  const ssize_t moved =
      (writing ? process_vm_writev : process_vm_readv)(thread(), &local, 1, &remote, 1, 0);
  if (moved >= 0 || errno == EFAULT) return moved;
  // A container's filter may refuse those calls.
  const Fd memory = checked_fd(open_path(proc("mem"), writing ? O_WRONLY : O_RDONLY));
  const auto offset = static_cast<off_t>(address);
  return writing ? pwrite(memory.get(), ours, size, offset)
                 : pread(memory.get(), ours, size, offset);
}

void Call::read(std::uint64_t address, void* to, size_t size) const {
  if (size > 0 && transfer(address, to, size, false) != static_cast<ssize_t>(size)) {
    throw CallError{EFAULT};
  }
}

std::string Call::read_bytes(std::uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  read(address, bytes.data(), size);
  return bytes;
}

std::string Call::read_string(std::uint64_t address) const {
  std::string text;
  while (text.size() < PATH_MAX) {
    // Never past a page's end, since the next one may not be mapped.
    const size_t start = text.size();
    const size_t size =
        std::min<size_t>(kPage - (address + start) % kPage, start == 0 ? 256 : kPage);
    text += read_bytes(address + start, size);
    if (const size_t end = text.find('\0', start); end < PATH_MAX) return text.erase(end);
  }
  throw CallError{ENAMETOOLONG};
}

void Call::write(std::uint64_t address, const void* from, size_t size) const {
  if (!waiting()) throw CallError{ESRCH};
  if (size > 0 &&
      transfer(address, const_cast<void*>(from), size, true) != static_cast<ssize_t>(size)) {
    throw CallError{EFAULT};
  }
}

Fd Call::file_of(int fd) const {
  // One caller tends to make many calls in a row, so its folder is kept. It dies with the caller.
  thread_local pid_t last_caller = 0;
  thread_local Fd folder;
  const std::string entry = fd == AT_FDCWD ? "cwd" : cat("fd/", fd);
  Fd file = last_caller == thread() ? open_at(folder.get(), entry, O_PATH) : Fd();
  if (!file) {
    last_caller = thread();
    folder = checked_fd(open_path(proc(""), O_PATH));
    file = open_at(folder.get(), entry, O_PATH);
  }
  if (!file) throw CallError{errno == ENOENT ? EBADF : errno};
  return checked_fd(std::move(file));
}

Fd Call::take_fd(int fd) const {
  // One caller tends to make many calls in a row, so its pidfd is kept.
  thread_local pid_t last_caller = 0;
  thread_local Fd pidfd;
  const auto take = [&] {
    return Fd(static_cast<int>(syscall(SYS_pidfd_getfd, pidfd.get(), fd, 0)));
  };
  if (last_caller == thread()) {
    if (Fd taken = take()) return checked_fd(std::move(taken));
  }
  pidfd = open_pidfd(thread(), PIDFD_THREAD);
  // Before Linux 6.9 only a process's first thread has a pidfd.
  if (!pidfd) pidfd = open_pidfd(thread());
  last_caller = pidfd ? thread() : 0;
  if (!pidfd) pidfd = checked_fd(open_pidfd(process()));
  if (!waiting()) throw CallError{ESRCH};
  return checked_fd(take());
}

// What `path` names below the caller's own folder in /proc, as in "fd/3/name".
std::optional<std::string> Call::below_own_proc(std::string path) const {
  if (strip(path, "/dev/fd")) return "fd/" + path;
  if (strip(path, "/proc/self") || strip(path, "/proc/thread-self")) return path;
  const bool by_pid = path.starts_with("/proc/") && !source().own_pids;
  if (by_pid && strip(path, cat("/proc/", process()))) return path;
  return std::nullopt;
}

// /proc/self would mean us, so the caller's own magic links are followed here.
std::optional<Call::Start> Call::through_magic_link(const std::string& path, bool follow) const {
  constexpr std::array<std::string_view, 3> kStreams{"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  const auto* stream = std::ranges::find(kStreams, path);
  if (follow && stream != kStreams.end()) {
    return Start{file_of(static_cast<int>(stream - kStreams.begin())), ""};
  }
  std::optional<std::string> rest = below_own_proc(path);
  if (!rest) return std::nullopt;
  const auto parts = split(*rest, '/');
  std::string link(parts[0]);
  if (link == "fd" && parts.size() > 1 && to_number<int>(parts[1])) {
    link += cat('/', parts[1]);
  } else if (link != "cwd" && link != "root" && link != "exe") {
    return std::nullopt;
  }
  strip(*rest, link);
  if (rest->empty() && !follow) return std::nullopt;
  return Start{checked_fd(open_path(proc(link), O_PATH)), std::move(*rest)};
}

Fd Call::resolve(int folder, std::string path, bool follow) const {
  return source().resolve ? source().resolve(*this, folder, path, follow)
                          : resolve_as_kernel(folder, std::move(path), follow);
}

Fd Call::resolve_as_kernel(int folder, std::string path, bool follow) const {
  if (path.empty()) throw CallError{ENOENT};
  Fd base;
  if (auto start = through_magic_link(path, follow)) {
    if (start->rest.empty()) return std::move(start->file);
    base = std::move(start->file);
    path = std::move(start->rest);
  } else if (!path.starts_with('/')) {
    base = file_of(folder);
  }
  // Other magic links would be followed with our rights, not the caller's.
  const int flags = O_PATH | (follow ? 0 : O_NOFOLLOW);
  if (!source().own_mounts) {
    return checked_fd(open_resolved(base.get(), path, flags, RESOLVE_NO_MAGICLINKS));
  }
  if (base) {
    // An absolute link, or ".." at the top, must lead to the caller's root and not to ours.
    Fd near = open_resolved(base.get(), path, flags, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
    if (near || errno != EXDEV) return checked_fd(std::move(near));
    path = join_path(path_of(base.get()), path);
  }
  const Fd root = checked_fd(open_path(proc("root"), O_PATH));
  return checked_fd(
      open_resolved(root.get(), path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS));
}

std::string Call::absolute(int folder, const std::string& path) const {
  return path.starts_with('/') ? path : join_path(path_of(file_of(folder).get()), path);
}

void Call::record(std::string_view operation, std::string target,
                  const rules::Decision& decision) const {
  record({.operation = std::string(operation),
          .target = std::move(target),
          .allow = explain::flags_of(decision)});
}

void Call::record(Denial denial) const {
  was_recorded_ = true;
  source().oversight->record(std::move(denial), events().is_on() ? actor() : Actor{0, program()});
}

bool Call::is_excused(std::string_view operation, const std::string& target,
                      const rules::Decision& decision) const {
  Question::Key key{operation, target};
  if (const auto known = answers_.find(key); known != answers_.end()) {
    was_excused_ = was_excused_ || known->second;
    return known->second;
  }
  Questions& questions = source().oversight->questions;
  if (!may_ask_ || !decision.remedy || !questions.is_heard()) return false;
  if (std::ranges::count(added_, *decision.remedy) > 0) return false;
  Questions::Ticket ticket = questions.ask({key, actor(), *decision.remedy});
  if (ticket) throw MustWait{std::move(key), *decision.remedy, std::move(ticket)};
  return false;
}

void Call::require_excuse(std::string_view operation, std::string target,
                          const rules::Decision& decision, int error) const {
  if (!is_excused(operation, target, decision))
    refuse(operation, std::move(target), decision, error);
}

void Call::note_answer(const MustWait& wait, Answer answer) {
  if (answer == Answer::Sandbox) {
    added_.push_back(wait.remedy);
  } else {
    answers_[wait.key] = answer == Answer::Once;
  }
}

Call Call::renewed() const {
  Call again(source_, notice_);
  again.answers_ = answers_;
  again.added_ = added_;
  return again;
}

void Call::refuse(std::string_view operation, std::string target, const rules::Decision& decision,
                  int error) const {
  record(operation, std::move(target), decision);
  throw CallError{error};
}

bool Call::waiting() const {
  return ioctl(source().listener.get(), SECCOMP_IOCTL_NOTIF_ID_VALID, &notice_.id) == 0;
}

void Call::answer(const Verdict& verdict) const {
  if (verdict.kind == Verdict::Kind::Answered) return;
  seccomp_notif_resp response{.id = notice_.id};
  if (verdict.kind == Verdict::Kind::Proceed) {
    response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  } else if (verdict.result < 0) {
    response.error = static_cast<int>(verdict.result);
  } else {
    response.val = verdict.result;
  }
  retry([&] { return ioctl(source().listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &response); });
}

// SECCOMP_ADDFD_FLAG_SEND would save a step. But if we were stopped or frozen just then, the call
// would return 0 with no descriptor.
int Call::give_fd(int fd, bool close_on_exec) const {
  seccomp_notif_addfd gift{.id = notice_.id,
                           .srcfd = static_cast<unsigned>(fd),
                           .newfd_flags = close_on_exec ? O_CLOEXEC : 0U};
  return checked(
      retry([&] { return ioctl(source().listener.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &gift); }));
}

}  // namespace sandlock::broker
