#include "client/requests.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/units.hpp"
#include "sandlock/error.hpp"

namespace sandlock::client {
namespace {

using Mode = Stdio::Mode;
using protocol::Stream;

// What exec would pass on. A close-on-exec descriptor in a closed stream's place is someone's
// private file, perhaps even a control socket that another thread has just made.
bool is_inheritable(int fd) {
  const int flags = fcntl(fd, F_GETFD);
  return flags >= 0 && (flags & FD_CLOEXEC) == 0;
}

Stream connect_stream(int number, Stdio stdio, PreparedSpawn& spawn) {
  if (stdio.mode == Mode::Capture) return Stream::Capture;
  if (stdio.mode == Mode::Null || (stdio.mode == Mode::Inherit && !is_inheritable(number))) {
    return Stream::Null;
  }
  if (stdio.mode == Mode::Piped) {
    Pipe pipe = make_pipe();
    spawn.theirs.push_back(lift(std::move(number == 0 ? pipe.read : pipe.write)));
    spawn.ours.at(number) = lift(std::move(number == 0 ? pipe.write : pipe.read));
  } else {
    spawn.theirs.push_back(duplicate(stdio.mode == Mode::Inherit ? number : stdio.fd));
  }
  return Stream::Descriptor;
}

}  // namespace

void check_timeout(Duration timeout) {
  if (timeout) parse_timeout(format_duration(std::max(*timeout, {})));
}

void check_grace(Duration grace) {
  if (grace) parse_duration(format_duration(*grace));
}

void check_terminal_size(TerminalSize size) {
  constexpr int kLargest = protocol::WindowSize::kLargest;
  if (std::min(size.rows, size.cols) < 1 || std::max(size.rows, size.cols) > kLargest) {
    throw PolicyError(cat("a terminal's rows and cols must be from 1 to ", kLargest));
  }
}

protocol::WindowSize window_size(TerminalSize size) {
  return {static_cast<std::uint16_t>(size.rows), static_cast<std::uint16_t>(size.cols)};
}

void check_command(const Command& command) {
  check_argv(command.argv);
  std::ranges::for_each(command.env, check_variable);
  if (command.cwd && (command.cwd->empty() || command.cwd->find('\0') != std::string::npos)) {
    throw PolicyError("cwd is empty or holds a NUL byte");
  }
  check_timeout(command.timeout);
  if (command.max_cpu_time && command.max_cpu_time->count() <= 0) {
    throw PolicyError("max_cpu_time must be above zero");
  }
  parse_size(cat(command.capture_limit));
  if (command.terminal) check_terminal_size(*command.terminal);
  if (command.in.mode == Mode::Capture) throw PolicyError("stdin cannot be captured");
  if (command.input && (command.terminal || command.in.mode != Mode::Null)) {
    throw PolicyError("input takes the place of stdin; give only one of them, and no terminal");
  }
  for (const Stdio& stdio : {command.in, command.out, command.err}) {
    if (stdio.mode == Mode::Descriptor && fcntl(stdio.fd, F_GETFD) < 0) {
      throw PolicyError(cat("descriptor ", stdio.fd, " is not open"));
    }
  }
}

PreparedSpawn prepare_spawn(const Command& command, Fd upstream, bool feeds_next) {
  PreparedSpawn spawn{{.argv = command.argv,
                       .env = command.env,
                       .cwd = command.cwd,
                       .timeout = command.timeout,
                       .max_cpu_time = command.max_cpu_time,
                       .capture_limit = command.capture_limit,
                       .parked = command.parked,
                       .grant_program = command.grant_program}};
  protocol::SpawnRequest& request = spawn.request;
  if (command.terminal) {
    request.tty = window_size(*command.terminal);
    return spawn;
  }

  const std::array streams{upstream ? Stdio::descriptor(upstream.get()) : command.in,
                           feeds_next ? Stdio::piped() : command.out, command.err};
  request.foreground = true;
  if (command.input) spawn.theirs.push_back(lift(make_memfd("sandlock-input", *command.input)));
  for (int number = 0; number < std::ssize(streams); ++number) {
    const Stdio stdio = streams.at(number);
    const Stream stream = connect_stream(number, stdio, spawn);
    request.streams.at(number) = number == 0 && command.input ? Stream::Feed : stream;
    if (stdio.mode != Mode::Inherit || stream == Stream::Null) request.foreground = false;
  }
  return spawn;
}

}  // namespace sandlock::client
