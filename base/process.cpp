#include "base/process.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock {
namespace {

int held_proc = -1;  // until the process exits

}  // namespace

void hold_proc() {
  held_proc = open_path("/proc", O_PATH | O_DIRECTORY).release();
}

Fd open_proc(const std::string& entry) {
  return held_proc < 0 ? open_path("/proc/" + entry, O_RDONLY)
                       : open_at(held_proc, entry, O_RDONLY);
}

bool chmod_through_proc(int fd, mode_t mode) {
  return (held_proc < 0 ? chmod(fd_link(fd).c_str(), mode)
                        : fchmodat(held_proc, cat("self/fd/", fd).c_str(), mode, 0)) == 0;
}

std::optional<ProcessInfo> read_process(pid_t pid) {
  const auto text = read_all(open_proc(cat(pid, "/stat")).get());
  // The name may hold anything, so the fields are counted from its last bracket.
  const size_t name_end = text ? text->rfind(')') : std::string::npos;
  if (!text || name_end == std::string::npos) return std::nullopt;
  const auto fields = words(std::string_view(*text).substr(name_end + 1));
  if (fields.size() < 20) return std::nullopt;
  const auto number = [&](size_t at) { return to_number<int>(fields[at]).value_or(0); };
  const auto count = [&](size_t at) { return to_number<std::uint64_t>(fields[at]).value_or(0); };
  static const auto tick = std::chrono::nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK);
  return ProcessInfo{.pid = pid,
                     .parent = number(1),
                     .group = number(2),
                     .session = number(3),
                     .state = fields[0][0],
                     .threads = number(17),
                     .start_time = count(19),
                     .faults = count(7) + count(9),
                     .reaped_cpu = tick * static_cast<std::int64_t>(count(13) + count(14))};
}

std::optional<std::chrono::nanoseconds> cpu_time_of(pid_t pid) {
  // What clock_getcpuclockid gives, without its own system call.
  constexpr unsigned kSchedulersClock = 2;
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(pid) << 3U | kSchedulersClock);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::vector<int> numbered_entries(const Fd& folder) {
  std::vector<int> numbers;
  for_each_entry(folder.get(), [&](const char* name, unsigned char) {
    if (const auto number = to_number<int>(name)) numbers.push_back(*number);
  });
  return numbers;
}

std::vector<int> numbered_entries(const std::string& folder) {
  return numbered_entries(open_path(folder, O_RDONLY | O_DIRECTORY));
}

std::string_view proc_field(std::string_view text, std::string_view key) {
  const std::string mark = cat('\n', key, ':');
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + mark.size());
  text = trim(text.substr(0, text.find('\n')));
  return text.substr(0, text.find_first_of(" \t"));
}

ucred peer_of(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Fd open_pidfd(pid_t pid, unsigned flags) {
  return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, flags)));
}

bool signal_process(const ProcessInfo& process, int signal) {
  const Fd handle = open_pidfd(process.pid);
  // Checked after opening, so the handle is the process that we meant.
  const auto now = read_process(process.pid);
  if (!now || now->start_time != process.start_time) return false;
  if (handle) {
    if (syscall(SYS_pidfd_send_signal, handle.get(), signal, nullptr, 0) == 0) return true;
    if (errno == ESRCH) return false;
  }
  return kill(process.pid, signal) == 0;  // a container's filter refused the pidfd calls
}

}  // namespace sandlock
