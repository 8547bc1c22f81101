#include "confine/launch.hpp"

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/signals.hpp"
#include "base/startup.hpp"
#include "base/tree.hpp"
#include "confine/landlock.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::confine {
namespace {

using Kind = Report::Kind;
using Step = Report::Step;

constexpr size_t kTextFd = 1;
constexpr size_t kFirstStreamFd = 2;

// write(2), because the filter may hand sendmsg to the broker.
void report(int channel, const Report& what) {
  retry([&] { return write(channel, &what, sizeof what); });
}

void report_failure(int channel, Step step, int error) {
  report(channel, {.kind = Kind::Failed, .step = step, .value = error});
}

}  // namespace

int execute(char* const* paths, char** argv, char* const* envp, std::uint64_t mark) {
  int error = ENOENT;
  for (; *paths != nullptr; ++paths) {
    syscall(SYS_execve, *paths, argv, envp, mark);
    if (errno == ENOEXEC) {
      argv[-1] = const_cast<char*>("/bin/sh");
      argv[0] = *paths;
      syscall(SYS_execve, argv[-1], argv - 1, envp, mark);
      return ENOEXEC;
    }
    if (errno == ENOENT || errno == ENOTDIR) continue;
    if (errno != EACCES) return errno;
    // A folder on PATH that cannot be searched does not mean that the program exists.
    if (access(*paths, F_OK) == 0) error = EACCES;
  }
  return error;
}

bool Launch::receive(int socket) {
  const ssize_t size =
      receive_with_fds(socket, {reinterpret_cast<char*>(&message_), sizeof message_}, fds_);
  if (size == 0) return false;
  check(size, "receive a command");
  text_ = read_all(fds_.at(kTextFd).get()).value_or("");
  size_t count = 0;
  for (size_t at = 0; at < text_.size(); at = text_.find('\0', at) + 1) {
    strings_.push_back(&text_[at]);
    ++count;
    if (count == 1 + message_.paths) strings_.insert(strings_.end(), 2, nullptr);
    if (count == 1 + message_.paths + message_.arguments) strings_.push_back(nullptr);
  }
  strings_.push_back(nullptr);
  if (count < 1 + message_.paths + message_.arguments) fail("read a command", EIO);
  return true;
}

bool Launch::enter_session() const {
  switch (message_.session) {
    case SessionKind::Fresh:
      return setsid() >= 0;
    case SessionKind::OwnPty:
      return setsid() >= 0 && ioctl(fds_[kFirstStreamFd].get(), TIOCSCTTY, 0) == 0;
    case SessionKind::Callers:
      return setpgid(0, 0) == 0;
  }
  return false;
}

// This runs on the parent's memory, after vfork: system calls only.
void Launch::become_command(const Restraints& restraints) {
  const auto must = [&](bool done, Step step) {
    if (done) return;
    report_failure(channel(), step, errno);
    _exit(kStatusNotFound);
  };
  must(enter_session(), Step::Session);
  for (int stream = 0; stream < streams(); ++stream) {
    must(dup2(fds_[kFirstStreamFd + stream].get(), stream) >= 0, Step::Streams);
  }
  close_others(streams(), std::array{channel()});
  must(chdir(strings_[0]) == 0, Step::Folder);
  must(restraints.limits.apply(), Step::Limits);
  restore_callers_umask();
  report(channel(), {.kind = Kind::Forked, .value = getpid()});
  char go = 0;
  if (message_.parked && read(channel(), &go, 1) != 1) _exit(kStatusNotFound);

  mask_all_signals(false);
  must(restraints.denials.empty() || install_on_thread(restraints.denials), Step::Confine);
  char** argv = &strings_[message_.paths + 3];
  errno = execute(&strings_[1], argv, argv + message_.arguments + 1, restraints.mark);
  must(false, Step::Exec);
  __builtin_unreachable();
}

// Ours must not lie where the command's pipes are to go.
bool Launch::make_room_for_pipes() {
  for (Fd& fd : fds_) {
    if (fd.get() >= streams()) continue;
    const int moved = fcntl(fd.get(), F_DUPFD_CLOEXEC, streams());
    if (moved < 0) return false;
    fd.reset(moved);
  }
  return true;
}

pid_t Launch::start(const Restraints& restraints) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions,clang-analyzer-security.insecureAPI.vfork)
  const pid_t pid = make_room_for_pipes() ? vfork() : -1;
  if (pid == 0) become_command(restraints);
  if (pid < 0) report_failure(channel(), Step::Fork, errno);
  fds_.resize(1);  // a stream must close when the command closes it
  if (pid > 0) report(channel(), {Kind::Executed});
  return pid;
}

void Launch::become_keeper(const Restraints& restraints) {
  std::array<int, kMaxPassedFds> keep{};
  for (size_t at = 0; at < fds_.size(); ++at) keep.at(at) = fds_[at].get();
  close_others(3, keep);
  report(channel(), {Kind::Keeper});

  pid_t command = -1;
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
      (message_.own_layer && !enforce_ruleset(fds_.back().get()))) {
    report_failure(channel(), Step::Confine, errno);
  } else {
    command = start(restraints);
  }
  for (;;) {
    int status = 0;
    const pid_t pid = retry([&] { return waitpid(-1, &status, WUNTRACED); });
    if (pid < 0) break;
    if (pid != command) continue;
    report_status(channel(), status);
    if (!WIFSTOPPED(status)) command = -1;
  }
  report(channel(), {Kind::Empty});
  _exit(0);
}

pid_t Launch::start_kept(const Restraints& restraints) {
  const pid_t pid = fork();
  if (pid == 0) become_keeper(restraints);
  if (pid < 0) report_failure(channel(), Step::Fork, errno);
  return pid;
}

void report_status(int channel, int status) {
  if (WIFSTOPPED(status)) {
    report(channel, {.kind = Kind::Stopped, .value = WSTOPSIG(status)});
    return;
  }
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  report(channel, {.kind = Kind::Exited,
                   .alone = static_cast<std::uint8_t>(!has_children()),
                   .value = status,
                   .cpu_us = cpu_microseconds(usage),
                   .peak_bytes = peak_bytes(usage)});
}

}  // namespace sandlock::confine
