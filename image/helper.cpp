#include "image/helper.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "image/image.hpp"

namespace sandlock::image {
namespace {

constexpr size_t kLongestLine = 8U << 20U;

class HelperProcess {
 public:
  HelperProcess(const std::vector<std::string>& argv, int output) {
    std::vector<char*> words;
    words.reserve(argv.size() + 1);
    for (const std::string& word : argv) words.push_back(const_cast<char*>(word.c_str()));
    words.push_back(nullptr);
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, output, STDOUT_FILENO);
    const int error = posix_spawn(&pid_, words.front(), &streams, nullptr, words.data(), environ);
    posix_spawn_file_actions_destroy(&streams);
    if (error != 0) fail("run " + quote(argv.front()), error);
  }
  HelperProcess(const HelperProcess&) = delete;
  HelperProcess& operator=(const HelperProcess&) = delete;
  ~HelperProcess() {
    // A library's host may have reaped it, and the pid have passed on.
    if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
    kill(pid_, SIGKILL);
    retry([&] { return waitpid(pid_, nullptr, 0); });
  }

 private:
  pid_t pid_ = 0;
};

}  // namespace

std::string run_helper(const std::vector<std::string>& argv, const Progress& progress) {
  Pipe output = make_pipe();
  const HelperProcess helper(argv, output.write.get());
  output.write.reset();
  std::string unread;
  for (std::array<char, 16384> block; unread.size() < kLongestLine;) {
    const ssize_t size = retry([&] { return read(output.read.get(), block.data(), block.size()); });
    if (size <= 0) break;
    unread.append(block.data(), size);
    for (size_t end = 0; (end = unread.find('\n', 1)) != std::string::npos;) {
      const char kind = unread.front();
      std::string text = unread.substr(1, end - 1);
      unread.erase(0, end + 1);
      if (kind == kResultLine) return text;
      if (kind == kErrorLine) throw SandboxError(escape(text));
      if (progress) progress(escape(text), kind == kStepLine);
    }
  }
  throw SandboxError("sandlock-image was killed, or crashed");
}

}  // namespace sandlock::image
