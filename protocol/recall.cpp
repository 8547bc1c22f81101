// The kernel's table of Unix sockets keeps the path that each was bound to, even once that is gone.
#include "protocol/recall.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <thread>

#include "base/path.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "protocol/places.hpp"

namespace sandlock::protocol {
namespace {

// Those of the first release never answer. One that is only waiting for a core gets longer.
constexpr auto kRecallPatience = std::chrono::milliseconds(500);
constexpr auto kPatienceWhileBusy = std::chrono::seconds(10);

// The kernel gives it a page at a time, and skips a line if a socket closes between two pages.
std::string read_socket_table() {
  std::string table;
  for (int pass = 0; pass < 3; ++pass) {
    const std::string once = read_file("/proc/net/unix").value_or("");
    if (once == table) break;
    table += once;
  }
  return table;
}

bool is_busy(pid_t pid) {
  const auto process = read_process(pid);
  return process && (process->state == 'R' || process->state == 'D');
}

// As /proc/PID/fd shows them.
std::set<std::string> lost_listeners() {
  constexpr std::string_view kListening = "00010000";  // __SO_ACCEPTCON
  const std::vector<std::string> folders = runtime_folder_paths(/*even_if_gone=*/true);
  std::map<std::string, std::set<std::string>> by_path;  // a changing table may repeat a line
  const std::string table = read_socket_table();
  for (const std::string_view line : split(table, '\n')) {
    const size_t slash = line.find('/');
    if (slash == std::string_view::npos || !line.ends_with(kSocketSuffix)) continue;
    const auto fields = words(line.substr(0, slash));  // Num RefCount Protocol Flags Type St Inode
    const std::string path(line.substr(slash));
    if (fields.size() == 7 && fields[3] == kListening &&
        std::ranges::count(folders, parent_path(path)) > 0) {
      by_path[path].insert(cat("socket:[", fields[6], ']'));
    }
  }
  std::set<std::string> lost;
  for (const auto& [path, sockets] : by_path) {
    // Of two with one path, one is lost.
    if (sockets.size() > 1 || access(path.c_str(), F_OK) != 0) {
      lost.insert(sockets.begin(), sockets.end());
    }
  }
  return lost;
}

bool holds_any_of(pid_t pid, const std::set<std::string>& sockets) {
  const std::string folder = cat("/proc/", pid, "/fd/");
  return std::ranges::any_of(numbered_entries(folder), [&](int fd) {
    return sockets.contains(read_link(cat(folder, fd)).value_or(""));
  });
}

}  // namespace

bool recall_lost_supervisors() {
  const std::set<std::string> lost = lost_listeners();
  if (lost.empty()) return false;
  std::vector<pid_t> told;
  for (const pid_t pid : numbered_entries("/proc")) {
    const auto process = read_process(pid);
    if (process && holds_any_of(pid, lost) && signal_process(*process, kRecallSignal)) {
      told.push_back(pid);
    }
  }
  // A new socket has its path before it listens, but the old one is closed only after that.
  const auto began = std::chrono::steady_clock::now();
  for (const pid_t pid : told) {
    auto last_busy = began;
    while (holds_any_of(pid, lost)) {
      const auto now = std::chrono::steady_clock::now();
      if (is_busy(pid)) last_busy = now;
      if (now > last_busy + kRecallPatience || now > began + kPatienceWhileBusy) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
  return !told.empty();
}

}  // namespace sandlock::protocol
