// The signals that the supervisor itself gets, and acting as a shell's job.
#pragma once

#include "base/signals.hpp"
#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

class Command;
class Sandbox;

class Jobs {
 public:
  // From here on no signal that we forward can end this process.
  Jobs(Loop& loop, Sandbox& sandbox);

  // A command that shares the caller's terminal has stopped.
  void on_command_stopped(Command& command, int signal);

 private:
  void on_signal(const signalfd_siginfo& info);
  void forward(int signal);
  // Stops the sandbox and then us, until the shell continues us. False if no shell would.
  bool suspend(int signal, Command* on_terminal);

  Sandbox& sandbox_;
  IgnoredSignals ignored_;
  Watch signals_;
};

}  // namespace sandlock::supervisor
