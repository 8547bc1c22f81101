#include "supervisor/terminal/input_wait.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "confine/syscalls.hpp"

namespace sandlock::supervisor {
namespace {

constexpr std::uint64_t kMostFds = 4096;

using Fds = std::optional<std::vector<int>>;

template <class Item>
std::optional<std::vector<Item>> read_array(const std::string& task, std::uint64_t address,
                                            size_t count) {
  std::vector<Item> items(address == 0 ? 0 : count);
  const auto bytes = static_cast<ssize_t>(items.size() * sizeof(Item));
  if (bytes == 0) return items;
  const Fd memory = open_path(task + "/mem", O_RDONLY);
  if (pread(memory.get(), items.data(), bytes, static_cast<off_t>(address)) != bytes) return {};
  return items;
}

Fds polled(const std::string& task, std::uint64_t address, std::uint64_t count) {
  const auto items = read_array<pollfd>(task, address, std::min(count, kMostFds));
  if (!items) return std::nullopt;
  std::vector<int> fds;
  for (const pollfd& item : *items) {
    if ((item.events & (POLLIN | POLLRDNORM)) != 0) fds.push_back(item.fd);
  }
  return fds;
}

Fds selected(const std::string& task, std::uint64_t count, std::uint64_t address) {
  count = std::min(count & UINT32_MAX, kMostFds);
  const auto bits = read_array<std::uint8_t>(task, address, (count + 7) / 8);
  if (!bits) return std::nullopt;
  std::vector<int> fds;
  for (unsigned fd = 0; fd < count && !bits->empty(); ++fd) {
    if (((*bits)[fd / 8] >> (fd % 8) & 1U) != 0) fds.push_back(static_cast<int>(fd));
  }
  return fds;
}

Fds epolled(const std::string& task, int epoll) {
  const auto text = read_file(cat(task, "/fdinfo/", epoll));
  if (!text) return std::nullopt;
  std::vector<int> fds;
  for (const std::string_view line : split(*text, '\n')) {
    const auto fields = words(line);  // tfd: N events: HEX ...
    if (fields.size() > 3 && fields[0] == "tfd:" &&
        (to_number<unsigned>(fields[3], 16).value_or(0) & EPOLLIN) != 0) {
      fds.push_back(to_number<int>(fields[1]).value_or(-1));
    }
  }
  return fds;
}

// The descriptors that a thread is blocked on for reading.
Fds awaited(const std::string& task) {
  const auto text = read_file(task + "/syscall");
  if (!text) return errno == ENOENT || errno == ESRCH ? Fds(std::in_place) : std::nullopt;
  const auto fields = words(*text);
  if (fields.size() < 7) return Fds(std::in_place);  // it is running
  const int number = to_number<int>(fields[0]).value_or(-1);
  const auto argument = [&](size_t at) {
    return to_number<std::uint64_t>(fields[at + 1].substr(2), 16).value_or(0);
  };
  const auto is = [&](std::string_view names) {
    return std::ranges::count(words(names), number, confine::syscall_number) > 0;
  };
  if (is("read readv splice")) return std::vector{static_cast<int>(argument(0))};
  if (is("poll ppoll")) return polled(task, argument(0), argument(1));
  if (is("select pselect6")) return selected(task, argument(0), argument(1));
  if (is("epoll_wait epoll_pwait epoll_pwait2"))
    return epolled(task, static_cast<int>(argument(0)));
  return Fds(std::in_place);
}

}  // namespace

std::optional<bool> waits_for_input(const ProcessList& members, pid_t group,
                                    const struct stat& terminal) {
  std::optional<bool> answer = false;
  for (const ProcessInfo& member : members) {
    if (member.group != group || !member.alive() || member.stopped()) continue;
    for (const pid_t thread : numbered_entries(cat("/proc/", member.pid, "/task"))) {
      const std::string task = cat("/proc/", member.pid, "/task/", thread);
      const Fds fds = awaited(task);
      if (!fds) answer.reset();
      for (const int fd : fds.value_or(std::vector<int>{})) {
        struct stat file{};
        if (stat(cat(task, "/fd/", fd).c_str(), &file) != 0 || !S_ISCHR(file.st_mode)) continue;
        const bool same = file.st_rdev == terminal.st_rdev && file.st_dev == terminal.st_dev;
        if (same || file.st_rdev == makedev(5, 0)) return true;  // 5:0 is /dev/tty
      }
    }
  }
  return answer;
}

}  // namespace sandlock::supervisor
