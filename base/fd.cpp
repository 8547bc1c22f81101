#include "base/fd.hpp"

#include <linux/openat2.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMaxPassedFds * sizeof(int)) + CMSG_SPACE(sizeof(ucred))> bytes{};
};

void close_span(int first, int last) {
  if (first > last || syscall(SYS_close_range, first, last, 0) == 0) return;
  // Older container filters refuse close_range.
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_max, 1U << 20U));
  for (int fd = first; fd <= last && fd < end; ++fd) close(fd);
}

}  // namespace

void Fd::reset(int fd) noexcept {
  if (fd_ >= 0) {
    const int saved = errno;
    close(fd_);
    errno = saved;
  }
  fd_ = fd;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC), "create a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "create a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd make_memfd(const char* name, std::string_view content) {
  Fd file(check(memfd_create(name, MFD_CLOEXEC), "create a memory file"));
  if (!content.empty()) {
    if (!write_all(file.get(), content)) fail("fill a memory file");
    lseek(file.get(), 0, SEEK_SET);
  }
  return file;
}

Fd duplicate(int fd) {
  return Fd(check(fcntl(fd, F_DUPFD_CLOEXEC, 3), "duplicate a descriptor"));
}

Fd open_at(int folder, const std::string& path, int flags, mode_t mode) {
  return Fd(retry([&] { return openat(folder, path.c_str(), flags | O_CLOEXEC, mode); }));
}

Fd open_resolved(int folder, const std::string& path, int flags, unsigned resolve) {
  const open_how how{.flags = static_cast<unsigned>(flags | O_CLOEXEC), .resolve = resolve};
  for (int tries = 0;; ++tries) {
    // EAGAIN means that a rename raced with a confined look-up.
    const auto fd = syscall(SYS_openat2, folder, path.c_str(), &how, sizeof how);
    if (fd >= 0 || errno != EAGAIN || tries == 16) return Fd(static_cast<int>(fd));
  }
}

FileId file_id(int fd) {
  struct stat info{};
  fstat(fd, &info);
  return {info.st_dev, info.st_ino};
}

std::optional<dev_t> terminal_device(int fd) {
  unsigned device = 0;
  if (isatty(fd) == 0 || ioctl(fd, TIOCGDEV, &device) != 0) return std::nullopt;
  return device;
}

bool is_null_device(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 && S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3);
}

void set_nonblocking(int fd) {
  check(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "set a descriptor's flags");
}

void close_others(int first, std::span<const int> keep) {
  for (;;) {
    int next = INT_MAX;
    for (const int fd : keep) {
      if (fd >= first) next = std::min(next, fd);
    }
    close_span(first, next - 1);
    if (next == INT_MAX) return;
    first = next + 1;
  }
}

std::string fd_link(int fd) {
  return cat("/proc/self/fd/", fd);
}

bool write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = write(fd, data.data(), data.size());
    if (written >= 0) {
      data.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room{fd, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> read_all(int fd) {
  std::string content;
  std::array<char, 8192> buffer;
  for (;;) {
    const ssize_t size = retry([&] { return read(fd, buffer.data(), buffer.size()); });
    if (size < 0) return std::nullopt;
    if (size == 0) return content;
    content.append(buffer.data(), size);
  }
}

std::optional<std::string> read_file(const std::string& path, int folder) {
  const Fd file = open_at(folder, path, O_RDONLY | O_NOCTTY);
  if (!file) return std::nullopt;
  return read_all(file.get());
}

ssize_t send_with_fds(int socket, std::string_view data, std::span<const int> fds, int flags) {
  if (fds.size() > kMaxPassedFds) {
    errno = EINVAL;
    return -1;
  }
  iovec part{const_cast<char*>(data.data()), data.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  ControlBuffer control;
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    auto* header = reinterpret_cast<cmsghdr*>(control.bytes.data());
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  return retry([&] { return sendmsg(socket, &message, flags | MSG_NOSIGNAL); });
}

ssize_t receive_with_fds(int socket, std::span<char> buffer, std::vector<Fd>& fds, int flags,
                         pid_t* sender) {
  iovec part{buffer.data(), buffer.size()};
  ControlBuffer control;
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = control.bytes.size()};
  const ssize_t size = retry([&] { return recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC); });
  if (size < 0) return size;
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
       item = CMSG_NXTHDR(&message, item)) {
    if (item->cmsg_type == SCM_RIGHTS) {
      for (size_t at = 0; CMSG_LEN(at) < item->cmsg_len; at += sizeof(int)) {
        int fd = -1;
        std::memcpy(&fd, CMSG_DATA(item) + at, sizeof fd);
        fds.emplace_back(fd);
      }
    } else if (item->cmsg_type == SCM_CREDENTIALS && sender != nullptr) {
      ucred credentials{};
      std::memcpy(&credentials, CMSG_DATA(item), sizeof credentials);
      *sender = credentials.pid;
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;
    return -1;
  }
  return size;
}

}  // namespace sandlock
