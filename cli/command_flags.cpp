#include "cli/command_flags.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "cli/local_terminal.hpp"
#include "cli/output.hpp"
#include "policy/checks.hpp"
#include "policy/units.hpp"
#include "protocol/values.hpp"

namespace sandlock::cli {

CommandFlags::CommandFlags(Parser& parser) {
  parser.group("Command");
  parser.command(argv_);
  parser.option("-e,--exec-shell", "CMD", "Run a line with /bin/sh -c",
                [this](const std::string& script) { script_ = script; });
  parser.option("-t,--timeout", "DURATION", "End the whole tree after 30, 1.5, 500ms or 2m",
                [this](const std::string& text) {
                  // What follows a mistaken -t is often the command, so it is not quoted.
                  if (text.find_first_of("0123456789.") > 1) {
                    throw PolicyError("write 30, 1.5, 500ms or 2m; for a terminal, use --tty");
                  }
                  timeout_ = parse_timeout(text);
                });
  parser.flag("--tty", "Give the command a PTY of its own", tty_);
}

protocol::SpawnRequest CommandFlags::request() const {
  if (script_ && !argv_.empty()) throw PolicyError("give either -e or a command, not both");
  protocol::SpawnRequest request{.argv = script_ ? Arguments{"/bin/sh", "-c", *script_} : argv_,
                                 .timeout = timeout_};
  if (tty_) request.tty = local_window_size().value_or(protocol::WindowSize{});
  return request;
}

void add_name_flag(Parser& parser, std::optional<std::string>& name) {
  parser.option("--name", "NAME", "The sandbox's name in `sandlock list`",
                [&name](const std::string& text) {
                  check_sandbox_name(text);
                  name = text;
                });
}

StatusFlag::StatusFlag(Parser& parser) {
  parser.option("--status-fd", "FD", "Write one line of JSON there when it has ended",
                [this](const std::string& text) {
                  const int fd = to_number<int>(text).value_or(-1);
                  const int flags = fcntl(fd, F_GETFL);
                  if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
                    throw PolicyError(quote(text) +
                                      " is not a descriptor open for writing; try 3 with 3>FILE");
                  }
                  fd_ = duplicate(fd);  // our own streams are let go once the command has them
                });
}

void StatusFlag::write(const Outcome& outcome) const {
  if (!fd_) return;
  if (!write_all(fd_.get(), protocol::display(protocol::write_outcome(outcome)) + '\n')) {
    complain("cannot write to --status-fd: " + describe_errno(errno));
  }
}

Outcome StatusFlag::guard(const std::function<Outcome()>& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return {.error = error.what()};
  }
}

int exit_like(const Outcome& outcome) {
  if (outcome.reason == ExitReason::Signaled && outcome.signal == SIGINT) die_of(SIGINT);
  return outcome.status;
}

}  // namespace sandlock::cli
