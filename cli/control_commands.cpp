// The commands that look at or steer a live sandbox.
#include <unistd.h>

#include <utility>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/live_sandbox.hpp"
#include "cli/output.hpp"
#include "cli/report.hpp"
#include "policy/profile/profile.hpp"
#include "policy/units.hpp"
#include "protocol/connection.hpp"
#include "protocol/ended.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

using protocol::Connection;
using protocol::Message;

// A terminal would obey the workload's escape sequences.
void print_log(std::string_view data) {
  if (isatty(STDOUT_FILENO) == 0) return print(data);
  std::string shown;
  while (!data.empty()) {
    const size_t end = std::min(data.find_first_of("\n\r\t"), data.size());
    shown += cat(escape(data.substr(0, end)), data.substr(end, 1));
    data.remove_prefix(std::min(end + 1, data.size()));
  }
  print(shown);
}

// Values are never shown, and a bare name in a profile would pass on the caller's own.
std::string as_profile(const protocol::Json& sandbox) {
  Policy policy = protocol::read_policy(sandbox.at("policy"));
  std::string notes;
  for (const auto& name : sandbox.value("withheld_env", std::vector<std::string>())) {
    std::erase(policy.env, name);
    if (!policy.clean_env) policy.env.push_back(name + '=');  // or it would be inherited
    notes += cat("# Left out: the value of --env ", quote(name), '\n');
  }
  for (const std::string& file : std::exchange(policy.home_files, {})) {
    notes += cat("# Left out, with its text: --home-file ", quote(file), '\n');
  }
  return notes + profile::to_toml(policy);
}

}  // namespace

int inspect_command(const Arguments& arguments) {
  Parser parser("inspect", "Show a sandbox's policy and processes as JSON.");
  bool toml = false;
  parser.flag("--toml", "Print only the policy, as a profile", toml);
  const Message reply = ask(parse_name(parser, arguments), protocol::request::Inspect{});
  const protocol::Json& sandbox = *reply.expect<protocol::reply::Inspect>().sandbox;
  print(toml ? as_profile(sandbox) : protocol::display(sandbox, 2) + '\n');
  return 0;
}

int signal_command(const Arguments& arguments) {
  Parser parser("signal", "Send a signal to the main command's process group.");
  std::string name;
  std::string signal;
  bool foreground = false;
  bool all = false;
  parser.positional("NAME", "The sandbox", name);
  parser.positional("SIGNAL", "INT, sigint or 2", signal);
  parser.flag("--foreground", "To the terminal's foreground group instead", foreground);
  parser.flag("--all", "To every process instead", all);
  parser.parse(arguments);
  if (foreground && all) throw PolicyError("give --foreground or --all, not both");
  protocol::request::Signal request{parse_signal(signal)};
  if (foreground) request.target = SignalTarget::Foreground;
  if (all) request.target = SignalTarget::All;
  ask(name, request);
  return 0;
}

int pause_command(const Arguments& arguments) {
  Parser parser("pause", "Stop every process of a sandbox.");
  ask(parse_name(parser, arguments), protocol::request::Pause{});
  return 0;
}

int resume_command(const Arguments& arguments) {
  Parser parser("resume", "Continue a paused sandbox.");
  ask(parse_name(parser, arguments), protocol::request::Resume{});
  return 0;
}

int wait_command(const Arguments& arguments) {
  Parser parser("wait", "Wait for a sandbox to end, and exit with its status.");
  const std::string name = parse_name(parser, arguments);
  std::optional<Connection> connection;
  const auto reply = ask_if_live(connection, name, protocol::request::Wait{});
  const Outcome outcome =
      reply ? reply->expect<protocol::reply::Ended>().outcome : ended_record(name).outcome;
  report_end(outcome);
  return outcome.status;
}

int logs_command(const Arguments& arguments) {
  Parser parser("logs", "Print the last 1 MiB of a started sandbox's output.");
  bool follow = false;
  parser.flag("-f,--follow", "Go on until it ends", follow);
  const std::string name = parse_name(parser, arguments);
  std::optional<Connection> connection;
  auto message = ask_if_live(connection, name, protocol::request::Logs{follow});
  if (!message) print_log(ended_record(name).log);
  while (message && message->get<protocol::reply::Ended>() == nullptr) {
    message->throw_if_error();
    if (const auto* log = message->get<protocol::reply::Log>()) print_log(log->data);
    message = follow ? std::optional(connection->receive()) : std::nullopt;
  }
  return 0;
}

}  // namespace sandlock::cli
