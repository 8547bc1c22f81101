// Starting one command from inside the sandbox.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.hpp"
#include "confine/filter.hpp"
#include "confine/messages.hpp"
#include "confine/privileges.hpp"

namespace sandlock::confine {

// Tries each of `paths` as execvp does. `argv[-1]` must be free for the shell that runs a script
// with no #! line. Returns the errno value that best explains the failure.
int execute(char* const* paths, char** argv, char* const* envp, std::uint64_t mark = 0);

// What a command takes on between its fork and its exec.
struct Restraints {
  ProcessLimits limits;
  Filter denials;  // may be empty
  // A secret in execve's spare argument. By it the broker knows a command's first exec, whose path
  // it cannot read.
  std::uint64_t mark = 0;
};

// Everything is laid out on receipt, so that nothing is allocated after a fork.
class Launch {
 public:
  // False once the supervisor is gone.
  bool receive(int socket);

  [[nodiscard]] bool direct() const { return message_.direct; }
  // Starts the command as our child, and returns its pid, or -1.
  pid_t start(const Restraints& restraints);
  // Starts it under a keeper: a subreaper for this one command, which reports on it.
  // Returns the keeper's pid, or -1.
  pid_t start_kept(const Restraints& restraints);
  Fd take_channel() { return std::move(fds_.front()); }

 private:
  [[nodiscard]] int channel() const { return fds_.front().get(); }
  [[nodiscard]] int streams() const { return 3 + message_.pipes; }
  bool make_room_for_pipes();
  [[noreturn]] void become_command(const Restraints& restraints);
  [[noreturn]] void become_keeper(const Restraints& restraints);
  [[nodiscard]] bool enter_session() const;

  LaunchMessage message_;
  std::vector<Fd> fds_;
  std::string text_;
  std::vector<char*> strings_;  // the folder, then three lists that each end in null
};

// Tells the supervisor that the command stopped or exited.
void report_status(int channel, int status);

}  // namespace sandlock::confine
