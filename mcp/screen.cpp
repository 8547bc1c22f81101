#include "mcp/screen.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <functional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "mcp/emulator.hpp"

namespace sandlock::mcp {
namespace {

constexpr int kPatienceMs = 10'000;
constexpr size_t kLargestPicture = 1U << 20U;

pid_t start_emulator(int output, int input, int requests, TerminalSize size) {
  const std::string rows = cat(size.rows);
  const std::string cols = cat(size.cols);
  const std::array<const char*, 5> argv{"sandlock-mcp", kScreenFlag, rows.c_str(), cols.c_str()};
  std::array<char*, 1> no_environment{};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, kProgramOutput);
  posix_spawn_file_actions_adddup2(&actions, input, kProgramInput);
  posix_spawn_file_actions_adddup2(&actions, requests, kScreenRequests);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr,
                                const_cast<char* const*>(argv.data()), no_environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("start the terminal's emulator", error);
  return pid;
}

// Empty if it does not come.
std::string fetch_picture(int requests) {
  if (send(requests, "?", 1, MSG_NOSIGNAL | MSG_DONTWAIT) != 1) return "";
  std::string answer;
  std::array<char, 16384> buffer;
  while (!answer.ends_with('\0')) {
    pollfd ready{requests, POLLIN, 0};
    if (answer.size() > kLargestPicture ||
        retry([&] { return poll(&ready, 1, kPatienceMs); }) != 1) {
      return "";
    }
    const ssize_t size = recv(requests, buffer.data(), buffer.size(), 0);
    if (size <= 0) return "";
    answer.append(buffer.data(), size);
  }
  answer.pop_back();
  return answer;
}

}  // namespace

Screen::Screen(int output, int input, TerminalSize size) {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  requests_ = std::move(ours);
  std::packaged_task<pid_t()> start(
      std::bind_front(start_emulator, output, input, theirs.get(), size));
  auto started = start.get_future();
  parent_ = std::jthread([start = std::move(start), reaped = is_reaped_.get_future()]() mutable {
    start();
    reaped.wait();
  });
  try {
    emulator_ = started.get();
  } catch (...) {
    is_reaped_.set_value();
    throw;
  }
}

Screen::~Screen() {
  kill(emulator_, SIGKILL);
  retry([&] { return waitpid(emulator_, nullptr, 0); });
  is_reaped_.set_value();
}

Picture Screen::look() {
  const std::string answer = fetch_picture(requests_.get());
  const size_t end = answer.find('\n');
  const auto head = words(std::string_view(answer).substr(0, end));
  if (end == std::string::npos || head.size() != 4) {
    kill(emulator_, SIGKILL);  // a late answer would be taken for the next
    throw SandboxError("this terminal's screen is lost; close it, and open another");
  }
  Picture picture{.bytes_seen = to_number<std::uint64_t>(head[0]).value_or(0),
                  .row = to_number<std::uint16_t>(head[1]).value_or(0),
                  .column = to_number<std::uint16_t>(head[2]).value_or(0),
                  .has_application_keys = head[3] == "1",
                  .text = answer.substr(end + 1)};
  picture.text.erase(picture.text.find_last_not_of('\n') + 1);
  return picture;
}

}  // namespace sandlock::mcp
