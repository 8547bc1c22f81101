// `exec` and `attach`: joining a live sandbox.
#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/command_flags.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/pipe_client.hpp"
#include "cli/report.hpp"
#include "cli/terminal_client.hpp"
#include "plan/program.hpp"
#include "policy/checks.hpp"
#include "policy/options.hpp"
#include "protocol/ended.hpp"
#include "protocol/stall_watch.hpp"

namespace sandlock::cli {

int exec_command(const Arguments& arguments) {
  Parser parser("exec", "Run a command in a live sandbox, under its policy.");
  std::string name;
  parser.positional("NAME", "The sandbox", name);
  const CommandFlags command(parser);
  Arguments variables;
  std::optional<std::string> cwd;
  parser.option("--env", "K[=V]", "Set a variable, or pass the caller's through",
                [&](const std::string& text) {
                  check_variable(text);
                  variables.push_back(text);
                });
  parser.option("--cwd", "DIR", "Start in this folder, relative to the sandbox's",
                [&](const std::string& text) { cwd = text; });
  Policy limits;
  const Option& cpu_time = *find_option("max_cpu_time");
  parser.option(cpu_time.flags, cpu_time.value_name, "CPU time of its whole tree",
                [&](const std::string& text) { cpu_time.set(limits, text); });
  const StatusFlag status(parser);
  const Report report(parser);

  const Outcome outcome = StatusFlag::guard([&] {
    parser.parse(arguments);
    protocol::SpawnRequest request = command.request();
    check_argv(request.argv);
    plan::set_variables(request.env, variables);
    request.cwd = cwd;
    request.max_cpu_time = limits.max_cpu_time;
    // Nobody could come back to a PTY, so that goes with us. Anything else runs on.
    request.bound = request.tty.has_value();
    protocol::Connection connection(protocol::connect_to_sandbox(name));
    const pid_t supervisor = peer_of(connection.fd()).pid;
    try {
      return request.tty ? run_in_terminal(connection, supervisor, request)
                         : run_through_pipes(connection, supervisor, request);
    } catch (const protocol::SupervisorStopped&) {
      // Or it would run the command after all, when it is continued.
      connection.send_if_ready(protocol::request::Terminate{std::chrono::milliseconds(0)});
      throw;
    }
  });
  report.after_run({}, outcome);
  status.write(outcome);
  return exit_like(outcome);
}

int attach_command(const Arguments& arguments) {
  Parser parser("attach", "Connect this terminal to a sandbox's PTY.");
  std::string name;
  DetachKey key("ctrl-]");
  parser.positional("NAME", "The sandbox", name);
  parser.option("--detach-key", "KEY", "Like ctrl-a, or none (default ctrl-])",
                [&](const std::string& text) { key = DetachKey(text); });
  parser.parse(arguments);

  auto socket = protocol::find_sandbox(name);
  if (!socket) {
    const auto record = protocol::read_ended(name);
    if (!record) protocol::throw_no_such_sandbox(name);
    complain(cat("sandbox ", quote(name), " has ended; `sandlock logs` has its output"));
    return record->outcome.status;
  }
  protocol::Connection connection(std::move(*socket));
  const auto outcome = attach_to_terminal(connection, std::move(key));
  if (outcome) report_end(*outcome);
  return outcome ? outcome->status : 0;
}

}  // namespace sandlock::cli
