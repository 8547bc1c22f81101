// Owned descriptors, and whole reads and writes on them.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sandlock {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  // Leaves errno alone, so that a failed call can be reported after the clean-up.
  void reset(int fd = -1) noexcept;

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Every descriptor made here is close-on-exec. These four throw.
Pipe make_pipe();
std::pair<Fd, Fd> make_socket_pair(int type);
Fd make_memfd(const char* name, std::string_view content = {});
Fd duplicate(int fd);

// Empty, with errno set, on failure.
Fd open_at(int folder, const std::string& path, int flags, mode_t mode = 0);
inline Fd open_path(const std::string& path, int flags, mode_t mode = 0) {
  return open_at(AT_FDCWD, path, flags, mode);
}
// openat2(2), with RESOLVE_* flags.
Fd open_resolved(int folder, const std::string& path, int flags, unsigned resolve);

// A device and an inode number; zeros if the descriptor is bad.
using FileId = std::pair<dev_t, ino_t>;
FileId file_id(int fd);

bool is_null_device(int fd);
// The device behind a terminal, even if it was opened as /dev/tty. Nothing for any other file.
std::optional<dev_t> terminal_device(int fd);
void set_nonblocking(int fd);
// Closes every descriptor from `first` up, except `keep`. Allocates nothing.
void close_others(int first, std::span<const int> keep = {});
// The name under /proc that stands for one of our descriptors.
std::string fd_link(int fd);

// Waits where the descriptor is full. False, with errno set, on failure.
bool write_all(int fd, std::string_view data);
std::optional<std::string> read_all(int fd);
std::optional<std::string> read_file(const std::string& path, int folder = AT_FDCWD);

// sendmsg and recvmsg on a Unix socket, with descriptors. Neither raises SIGPIPE or sees EINTR.
inline constexpr size_t kMaxPassedFds = 24;
ssize_t send_with_fds(int socket, std::string_view data, std::span<const int> fds, int flags = 0);
// Appends to `fds`. Fails with EMFILE if any were dropped. `sender` needs SO_PASSCRED.
ssize_t receive_with_fds(int socket, std::span<char> buffer, std::vector<Fd>& fds, int flags = 0,
                         pid_t* sender = nullptr);

}  // namespace sandlock
