// race MODE GOOD BAD: repeats a call while a second thread swaps its argument between two values.
// Prints how many calls passed and how many failed.
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <spawn.h>
#include <sys/wait.h>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>
#include <thread>

namespace {

constexpr int kSwappedFd = 100;

template <class Swap, class Call>
[[noreturn]] void race(const Swap& swap, const Call& call) {
  swap(0);
  std::thread([&] {
    for (unsigned turn = 0;; ++turn) {
      swap(turn % 2);
      // Dwells on each value for an uneven while.
      for (unsigned spin = turn * 7919 % 4096; spin > 0; --spin) asm volatile("" ::: "memory");
    }
  }).detach();
  std::array<int, 2> counts{};
  const time_t deadline = time(nullptr) + 15;
  while ((counts[0] < 300 || counts[1] < 300) && counts[0] + counts[1] < 20000 &&
         time(nullptr) < deadline) {
    ++counts.at(call() < 0 ? 1 : 0);
  }
  std::printf("%d %d\n", counts[0], counts[1]);
  std::fflush(stdout);
  _exit(0);
}

sockaddr_in loopback(const char* port) {
  return {AF_INET, htons(std::strtol(port, nullptr, 10)), {htonl(INADDR_LOOPBACK)}};
}

sockaddr_un unix_path(const char* path) {
  sockaddr_un address{AF_UNIX};
  std::strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  return address;
}

void point_link(const char* target) {
  if (symlink(target, "next") == 0) rename("next", "link");
}

// These two end the race with status 1 if they get what they should not: a file that starts with
// 's', or a program that exits with 1.
long read_harmless(const char* path) {
  const int fd = open(path, O_RDONLY);
  char first = 0;
  if (fd >= 0 && read(fd, &first, 1) == 1 && first == 's') _exit(1);
  close(fd);
  return first == 0 ? -1 : 0;
}

long run_harmless(const char* path) {
  // The child shares this memory, where the other thread goes on swapping.
  std::array<char*, 2> argv{const_cast<char*>("program"), nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, path, nullptr, nullptr, argv.data(), environ) != 0) return -1;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 1) _exit(1);
  return status == 0 ? 0 : -1;
}

long reach(int type, const void* address, socklen_t size) {
  const auto* to = static_cast<const sockaddr*>(address);
  const int fd = socket(to->sa_family, type | (to->sa_family == AF_UNIX ? SOCK_NONBLOCK : 0), 0);
  const long result =
      type == SOCK_STREAM ? connect(fd, to, size) : sendto(fd, "x", 1, MSG_DONTWAIT, to, size);
  close(fd);
  return result < 0 && errno == EAGAIN ? 0 : result;
}

// Swaps what a broker may take as a sign that the call is harmless: a message that has no address,
// or a socket that ignores addresses.
template <class Address>
[[noreturn]] void race_message(std::string_view mode, std::array<Address, 2> values) {
  const auto* good = reinterpret_cast<const sockaddr*>(&values[0]);
  const int datagram = socket(good->sa_family, SOCK_DGRAM | SOCK_NONBLOCK, 0);
  std::array<int, 2> pair{};
  if (connect(datagram, good, sizeof(Address)) != 0) _exit(2);
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair.data()) != 0) _exit(2);
  char byte = 'x';
  iovec data{&byte, 1};
  msghdr message{&values[1], sizeof(Address), &data, 1};
  dup2(datagram, kSwappedFd);
  const bool by_name = mode.ends_with("name");
  race(
      [&](int at) {
        if (by_name) message.msg_name = at == 0 ? nullptr : &values[1];
        if (!by_name) dup2(at == 0 ? pair[0] : datagram, kSwappedFd);
      },
      [&] { return sendmsg(kSwappedFd, &message, 0) < 0 && errno != EAGAIN ? -1 : 0; });
}

template <class Address>
[[noreturn]] void race_address(std::string_view mode, const std::array<Address, 2>& values) {
  if (mode.ends_with("name") || mode.ends_with("socket")) race_message(mode, values);
  const int type = mode.ends_with("send") ? SOCK_DGRAM : SOCK_STREAM;
  Address address{};
  race([&](int at) { address = values.at(at); },
       [&] { return reach(type, &address, sizeof address); });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string_view mode = argv[1];
  char** values = argv + 2;
  const auto swap_link = [&](int at) { point_link(values[at]); };

  if (mode == "chmod-path") {
    sockaddr_un buffer{};
    race([&](int at) { buffer = unix_path(values[at]); },
         [&] { return chmod(buffer.sun_path, 0600); });
  }
  if (mode == "read-path" || mode == "exec-path") {
    sockaddr_un buffer{};
    race([&](int at) { buffer = unix_path(values[at]); },
         [&] { return (mode == "read-path" ? read_harmless : run_harmless)(buffer.sun_path); });
  }
  if (mode == "read-link") race(swap_link, [] { return read_harmless("link"); });
  if (mode == "exec-link") race(swap_link, [] { return run_harmless("link"); });
  if (mode == "read-fd") {
    const std::array fds{open(values[0], O_PATH), open(values[1], O_PATH)};
    race([&](int at) { dup2(fds.at(at), kSwappedFd); },
         [] { return read_harmless("/proc/self/fd/100"); });
  }
  if (mode == "chmod-link") race(swap_link, [] { return chmod("link", 0600); });
  if (mode == "chmod-fd") {
    const std::array fds{open(values[0], O_RDONLY), open(values[1], O_RDONLY)};
    race([&](int at) { dup2(fds.at(at), kSwappedFd); }, [] { return fchmod(kSwappedFd, 0600); });
  }
  if (mode == "unix-link") {
    const sockaddr_un link = unix_path("link");
    race(swap_link, [&] { return reach(SOCK_STREAM, &link, sizeof link); });
  }
  if (mode.starts_with("unix-")) {
    race_address(mode, std::array{unix_path(values[0]), unix_path(values[1])});
  }
  if (mode.starts_with("ip-")) {
    race_address(mode, std::array{loopback(values[0]), loopback(values[1])});
  }
  if (mode == "listen-fd") {
    // The second socket is never bound, so it must never come to listen.
    const std::array fds{socket(AF_INET, SOCK_STREAM, 0), socket(AF_INET, SOCK_STREAM, 0)};
    const sockaddr_in address = loopback(values[0]);
    if (bind(fds[0], reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return 2;
    race([&](int at) { dup2(fds.at(at), kSwappedFd); },
         [&] {
           const int result = listen(kSwappedFd, 1);
           int listening = 0;
           socklen_t size = sizeof listening;
           getsockopt(fds[1], SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
           if (listening != 0) _exit(1);
           return result;
         });
  }
  return 2;
}
