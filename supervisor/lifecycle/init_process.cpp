#include "supervisor/lifecycle/init_process.hpp"

#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"

namespace sandlock::supervisor {
namespace {

using namespace confine;

pid_t fork_into(const View& view) {
  const int namespaces = namespace_flags(view);
  if (namespaces == 0) return check(fork(), "start init");
  const auto pid = static_cast<pid_t>(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0));
  if (pid < 0 && errno != EAGAIN && errno != ENOMEM) refuse_namespaces(view, errno);
  return check(pid, "start init");
}

// Empty at the end of the stream, or if nothing is there and `flags` say not to wait.
std::string receive_from_init(int lifeline, std::vector<Fd>& fds, int flags) {
  std::array<char, 4096> buffer;
  const ssize_t size = receive_with_fds(lifeline, buffer, fds, flags);
  if (size < 0 && errno == EMFILE) fail("receive the seccomp listener");
  if (size == 0) errno = 0;
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

InitProcess::InitProcess(const plan::Plan& plan, std::chrono::milliseconds grace,
                         const std::string& tmpdir)
    : ruleset_(plan.enforcement.file_layer()) {
  const int namespaces = namespace_flags(plan.view);
  InitPlan orders{.enforcement = plan.enforcement,
                  .view = plan.view,
                  .ruleset = ruleset_,
                  .filter = make_filter(plan.filter),
                  .restraints = plan.restraints,
                  .grace = grace,
                  .tmpdir = tmpdir};
  if (namespaces != 0) orders.grants = plan.rules->files().grants();
  {
    std::array<Fd, 3> theirs;
    std::tie(lifeline_, theirs[0]) = make_socket_pair(SOCK_SEQPACKET);
    std::tie(shared_layer_, theirs[1]) = make_socket_pair(SOCK_SEQPACKET);
    std::tie(separate_layer_, theirs[2]) = make_socket_pair(SOCK_SEQPACKET);
    pid_ = fork_into(plan.view);
    if (pid_ == 0) run_init(orders, {theirs[0].get(), theirs[1].get(), theirs[2].get()});
  }
}

void InitProcess::add_host_grants(const plan::Plan& plan) {
  if (namespace_flags(plan.view) == 0) add_grants(ruleset_, plan.rules->files().grants());
}

void InitProcess::add_grant(int target, rules::Level level) {
  add_grant_on(ruleset_, target, level);
  command_rules_->note_growth();
  has_grown_ = sealed_;
}

broker::InitHandles InitProcess::handles() const {
  const auto copy = [](const Fd& fd) { return fd ? duplicate(fd.get()) : Fd(); };
  return {pid_, copy(root_), duplicate(ruleset_.fd()), command_rules_, copy(view_.empty_folder)};
}

Fd InitProcess::await_ready(Loop& loop, Callback on_idle) {
  std::vector<Fd> fds;
  const std::string first = receive_from_init(lifeline_.get(), fds, 0);
  if (fds.empty()) throw SandboxError(first.empty() ? "init died while it was starting" : first);
  if (fds.size() > 1) {
    root_ = std::move(fds.at(1));
    view_ = {std::move(fds.at(2)), std::move(fds.at(3))};
    if (fds.size() > 4) view_.segments = std::move(fds.at(4));
  }
  watched_lifeline_ = Watch(loop, std::move(lifeline_));
  watched_lifeline_.on_readable([this, on_idle = std::move(on_idle)] {
    std::vector<Fd> none;
    const std::string message = receive_from_init(watched_lifeline_.fd(), none, MSG_DONTWAIT);
    if (message.empty()) {
      if (errno != EAGAIN) watched_lifeline_.on_readable(nullptr);
    } else if (message.front() == kInitOk) {
      on_idle();
    } else {
      last_words_ = message;
    }
  });
  return std::move(fds.front());
}

std::string InitProcess::last_words() {
  for (std::vector<Fd> none; last_words_.empty();) {
    const std::string message =
        receive_from_init(std::max(lifeline_.get(), watched_lifeline_.fd()), none, MSG_DONTWAIT);
    if (message.empty()) break;
    if (message.front() != kInitOk) last_words_ = message;
  }
  return last_words_;
}

bool InitProcess::add_rule(int target, std::uint64_t rights) {
  struct stat info{};
  if (!ruleset_.allow(target, rights) || fstat(target, &info) != 0) return false;
  command_rules_->add(info.st_dev, info.st_ino, rights);
  const std::tuple rule{info.st_dev, info.st_ino, rights};
  // A PTY's number comes round again, but as a new file.
  if (!sealed_ && !S_ISCHR(info.st_mode)) shared_rules_.insert(rule);
  return sealed_ && !shared_rules_.contains(rule);
}

Fd InitProcess::launch(const LaunchOrder& order) {
  LaunchMessage message = order.message;
  message.own_layer = has_grown_;
  message.pipes = order.pipes.size();
  message.paths = order.command.paths;
  message.arguments = order.command.arguments;
  for (const int stream : order.streams) {
    if (order.grant_streams && add_rule(stream, stream_rights(stream))) message.own_layer = true;
  }
  for (const std::string& path : order.command.belongings.paths) {
    using namespace landlock;
    // A link means that the path was swapped since it was judged.
    const Fd target = open_resolved(root_ ? root() : AT_FDCWD, path, O_PATH,
                                    RESOLVE_NO_SYMLINKS | (root_ ? RESOLVE_IN_ROOT : 0));
    struct stat info{};
    if (fstat(target.get(), &info) != 0) continue;
    const bool is_folder = S_ISDIR(info.st_mode);
    if (is_folder) command_rules_->add_folder(path);
    if (add_rule(target.get(),
                 ACCESS_FS_READ_FILE | ACCESS_FS_EXECUTE | (is_folder ? ACCESS_FS_READ_DIR : 0))) {
      message.own_layer = true;
    }
  }

  auto [channel, theirs] = make_socket_pair(SOCK_SEQPACKET);
  const int on = 1;
  check(setsockopt(channel.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on), "ask for credentials");
  std::vector fds{theirs.get(), order.command.strings.get(), order.streams[0], order.streams[1],
                  order.streams[2]};
  for (const Fd& pipe : order.pipes) fds.push_back(pipe.get());
  if (message.own_layer) fds.push_back(ruleset_.fd());
  const Fd& socket = message.own_layer ? separate_layer_ : shared_layer_;
  if (send_with_fds(socket.get(), {reinterpret_cast<const char*>(&message), sizeof message}, fds,
                    MSG_DONTWAIT) < 0) {
    const int error = errno;
    if (const std::string why = last_words(); !why.empty()) throw SandboxError(why);
    if (error == EAGAIN) throw SandboxError("too many commands are starting at once; try again");
    fail("reach init", error);
  }
  sealed_ = true;
  return std::move(channel);
}

void InitProcess::kill() {
  ::kill(pid_, SIGKILL);  // our own child, not yet reaped
  killed_ = true;
}

void InitProcess::abandon() {
  lifeline_.reset();
  watched_lifeline_.release();
  if (pid_ < 0) return;
  // Until a command has run there is nothing to clean up.
  ::kill(pid_, sealed_ ? SIGCONT : SIGKILL);
  retry([&] { return waitpid(pid_, nullptr, 0); });
  pid_ = -1;
}

}  // namespace sandlock::supervisor
