#include "client/launcher.hpp"

#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdint>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::client {
namespace {

constexpr const char* kOverride = "SANDLOCK_PROGRAM";
constexpr int kOwnerFd = 3;

// The folder of the file that holds this code. dladdr may answer with a relative path.
std::optional<std::string> find_own_folder() {
  const auto address = reinterpret_cast<std::uintptr_t>(&find_own_folder);
  const std::string maps = read_file("/proc/self/maps").value_or("");
  for (const std::string_view line : split(maps, '\n')) {
    const auto ends = split(line.substr(0, line.find(' ')), '-');
    const size_t path = line.find('/');
    if (path != std::string_view::npos && to_number<std::uintptr_t>(ends.front(), 16) <= address &&
        address < to_number<std::uintptr_t>(ends.back(), 16)) {
      return parent_path(line.substr(path));
    }
  }
  return std::nullopt;
}

class SpawnPlan {
 public:
  SpawnPlan() {
    posix_spawnattr_init(&attributes_);
    posix_spawn_file_actions_init(&actions_);
  }
  SpawnPlan(const SpawnPlan&) = delete;
  SpawnPlan& operator=(const SpawnPlan&) = delete;
  ~SpawnPlan() {
    posix_spawn_file_actions_destroy(&actions_);
    posix_spawnattr_destroy(&attributes_);
  }

  pid_t run(const std::string& program, int owner_socket) {
    const auto require = [&](int error) {
      if (error != 0) fail(cat("start the supervisor ", quote(program)), error);
    };
    // A group of its own keeps Ctrl-C for the host to decide on.
    sigset_t signals;
    sigfillset(&signals);
    require(posix_spawnattr_setsigdefault(&attributes_, &signals));
    sigemptyset(&signals);
    require(posix_spawnattr_setsigmask(&attributes_, &signals));
    require(posix_spawnattr_setflags(
        &attributes_, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK));

    require(posix_spawn_file_actions_adddup2(&actions_, owner_socket, kOwnerFd));
    require(posix_spawn_file_actions_addopen(&actions_, STDIN_FILENO, "/dev/null", O_RDWR, 0));
    require(posix_spawn_file_actions_adddup2(&actions_, STDIN_FILENO, STDOUT_FILENO));
    require(posix_spawn_file_actions_adddup2(&actions_, STDIN_FILENO, STDERR_FILENO));

    const std::array<const char*, 3> argv{"sandlock", "supervise", nullptr};
    pid_t pid = 0;
    require(posix_spawn(&pid, program.c_str(), &actions_, &attributes_,
                        const_cast<char* const*>(argv.data()), environ));
    return pid;
  }

 private:
  posix_spawnattr_t attributes_{};
  posix_spawn_file_actions_t actions_{};
};

}  // namespace

std::string find_program() {
  if (const auto chosen = environment(kOverride)) return *chosen;
  static const std::optional<std::string> own = find_own_folder();
  std::vector<std::string> folders;
  if (own) folders = {*own, join_path(*own, SANDLOCK_LIB_TO_BIN), join_path(*own, "../bin")};
  const std::string search = environment("PATH").value_or("/usr/local/bin:/usr/bin");
  for (const std::string_view folder : split(search, ':')) {
    // A relative entry would let a workload supply its own supervisor.
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  for (const std::string& folder : folders) {
    std::string path = join_path(folder, "sandlock");
    struct stat info{};
    if (stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) &&
        access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  throw SandboxError(cat("cannot find the sandlock program beside this library or in PATH; set ",
                         kOverride, " to its path"));
}

SupervisorChild::SupervisorChild(int owner_socket)
    : pid_(SpawnPlan().run(find_program(), owner_socket)),
      pidfd_(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0))) {
  if (pidfd_ && pidfd_.get() <= STDERR_FILENO) {
    pidfd_.reset(fcntl(pidfd_.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }
}

void SupervisorChild::reap() noexcept {
  if (!creator_.is_this_process()) return;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(reaped_, true)) return;
  // A host that ignores SIGCHLD or reaps every child frees the pid, and may get it again for a
  // child of its own. The descriptor cannot mean that one; ECHILD then says that ours is gone.
  constexpr auto kByPidfd = static_cast<idtype_t>(3);  // P_PIDFD, which older C libraries lack
  siginfo_t info{};
  retry([&] {
    return pidfd_ ? waitid(kByPidfd, pidfd_.get(), &info, WEXITED)
                  : waitid(P_PID, pid_, &info, WEXITED);
  });
  pidfd_.reset();
}

}  // namespace sandlock::client
