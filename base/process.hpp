// What /proc says about a process, and signalling it without a race on its pid.
#pragma once

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace sandlock {

struct ProcessInfo {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  char state = '?';
  int threads = 0;
  std::uint64_t start_time = 0;  // with the pid, this names one process for good
  std::uint64_t faults = 0;
  std::chrono::nanoseconds reaped_cpu{};  // of the children that it has waited for

  // A leader that has exited shows as a zombie while its other threads run on.
  [[nodiscard]] bool alive() const { return (state != 'Z' && state != 'X') || threads > 1; }
  [[nodiscard]] bool stopped() const { return state == 'T'; }
};

// For a process that is about to cover /proc. From then on, it reads that through a descriptor.
void hold_proc();
// Opens a path below /proc, for reading.
Fd open_proc(const std::string& entry);
// As fchmod, which takes no O_PATH descriptor.
bool chmod_through_proc(int fd, mode_t mode);

std::optional<ProcessInfo> read_process(pid_t pid);
// Of all its threads. This is one system call, and exact. Nothing if the process is gone.
std::optional<std::chrono::nanoseconds> cpu_time_of(pid_t pid);
// The entries of a /proc folder that are numbers: processes, threads or descriptors.
std::vector<int> numbered_entries(const Fd& folder);
std::vector<int> numbered_entries(const std::string& folder);
// The first word after "key:" in a file like /proc/PID/status; empty if there is none.
std::string_view proc_field(std::string_view text, std::string_view key);

inline std::uint64_t cpu_microseconds(const rusage& usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000 + usage.ru_utime.tv_usec +
         usage.ru_stime.tv_usec;
}
inline std::uint64_t peak_bytes(const rusage& usage) {
  return usage.ru_maxrss * 1024;
}

// Who is at the other end of a Unix socket; pid 0 and uid -1 if the kernel will not say.
ucred peer_of(int socket);
// Raises our limit on descriptors as far as it goes.
void raise_descriptor_limit();

// Empty if the process is gone or the host refuses pidfds.
Fd open_pidfd(pid_t pid, unsigned flags = 0);
// False if that very process is gone.
bool signal_process(const ProcessInfo& process, int signal);

}  // namespace sandlock
