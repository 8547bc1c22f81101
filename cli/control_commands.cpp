// The commands that look at or steer a live sandbox.
#include <unistd.h>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/workspace_commands.hpp"
#include "policy/profile/profile.hpp"
#include "policy/units.hpp"
#include "protocol/connection.hpp"
#include "protocol/ended.hpp"
#include "protocol/messages.hpp"
#include "protocol/survey.hpp"
#include "sandlock/error.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::cli {
namespace {

using namespace std::chrono_literals;
using protocol::Connection;
using protocol::Frame;
using protocol::Json;

constexpr auto kPatience = 5s;
constexpr size_t kWidestCommand = 80;

Frame await_reply(Connection& connection, const std::string& name) {
  auto reply = connection.receive_for(kPatience);
  if (!reply) {
    throw SandboxError(cat("sandbox ", quote(name), " does not answer; if it is a stopped job, ",
                           "continue it with `fg`. The request is carried out if it wakes."));
  }
  protocol::throw_if_error(*reply);
  return std::move(*reply);
}

Json ask(const std::string& name, Json request) {
  Connection connection(protocol::connect_to_sandbox(name));
  connection.send(std::move(request));
  return await_reply(connection, name).body;
}

std::string parse_name(Parser& parser, const Arguments& arguments) {
  std::string name;
  parser.positional("NAME", "The sandbox", name);
  parser.parse(arguments);
  return name;
}

std::vector<std::string> table_row(const Json& sandbox) {
  const auto cell = [&](const char* key) -> std::string {
    const Json& value = sandbox.contains(key) ? sandbox[key] : Json();
    if (value.is_boolean()) return value ? "yes" : "no";
    if (value.is_null()) return "-";
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  std::string command =
      join(protocol::read_byte_list(sandbox.value("command", Json::array())), " ");
  if (command.size() > kWidestCommand) command = command.substr(0, kWidestCommand) + "...";
  return {cell("name"), cell("pid"),        cell("state"), cell("processes"),
          cell("tty"),  cell("started_at"), command};
}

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

// Sends `request` and returns its first reply, or nothing if the sandbox is gone or just going.
std::optional<Frame> ask_if_live(std::optional<Connection>& connection, const std::string& name,
                                 Json request) {
  const bool prompt = request["type"] != "wait";
  auto socket = protocol::find_sandbox(name);
  if (!socket) return std::nullopt;
  try {
    connection.emplace(std::move(*socket)).send(std::move(request));
    if (auto reply = prompt ? connection->receive_for(kPatience) : connection->receive())
      return reply;
  } catch (const SandboxError&) {
    return std::nullopt;
  }
  throw SandboxError(cat("sandbox ", quote(name), " does not answer"));
}

protocol::EndedRecord ended_record(const std::string& name) {
  auto record = protocol::read_ended(name);
  if (!record) protocol::throw_no_such_sandbox(name);
  return std::move(*record);
}

void sweep() {
  std::ranges::for_each(protocol::runtime_folders(), workspace::sweep_crashed);
}

}  // namespace

int list_command(const Arguments& arguments) {
  Parser parser("list", "List the live sandboxes.");
  bool json = false;
  bool all = false;
  parser.flag("--json", "Print an array of objects", json);
  parser.flag("-a,--all", "List the kept workspaces too", all);
  parser.parse(arguments);

  sweep();
  Json sandboxes = protocol::survey_sandboxes();
  for (Json& kept : all ? kept_workspaces() : Json::array()) sandboxes.push_back(std::move(kept));
  std::vector<std::vector<std::string>> rows{
      {"NAME", "PID", "STATE", "PROCS", "TTY", "STARTED", "COMMAND"}};
  for (const Json& sandbox : sandboxes) rows.push_back(table_row(sandbox));
  print(json ? protocol::display(sandboxes, 2) + '\n' : format_table(rows));
  return 0;
}

int inspect_command(const Arguments& arguments) {
  Parser parser("inspect", "Show a sandbox's policy and processes as JSON.");
  bool toml = false;
  parser.flag("--toml", "Print only the policy, as a profile", toml);
  const Json sandbox = ask(parse_name(parser, arguments), {{"type", "inspect"}}).at("sandbox");
  print(toml ? profile::to_toml(protocol::read_policy(sandbox.at("policy")))
             : protocol::display(sandbox, 2) + '\n');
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
  Json request{{"type", "signal"}, {"signal", parse_signal(signal)}};
  if (foreground || all) request["target"] = all ? "all" : "foreground";
  ask(name, std::move(request));
  return 0;
}

int pause_command(const Arguments& arguments) {
  Parser parser("pause", "Stop every process of a sandbox.");
  ask(parse_name(parser, arguments), {{"type", "pause"}});
  return 0;
}

int resume_command(const Arguments& arguments) {
  Parser parser("resume", "Continue a paused sandbox.");
  ask(parse_name(parser, arguments), {{"type", "resume"}});
  return 0;
}

int wait_command(const Arguments& arguments) {
  Parser parser("wait", "Wait for a sandbox to end, and exit with its status.");
  const std::string name = parse_name(parser, arguments);
  std::optional<Connection> connection;
  const auto reply = ask_if_live(connection, name, {{"type", "wait"}});
  if (reply) protocol::throw_if_error(*reply);
  const Outcome outcome = reply ? protocol::get_outcome(*reply) : ended_record(name).outcome;
  if (!outcome.error.empty()) complain(outcome.error);
  return outcome.status;
}

int logs_command(const Arguments& arguments) {
  Parser parser("logs", "Print the last 1 MiB of a started sandbox's output.");
  bool follow = false;
  parser.flag("-f,--follow", "Go on until it ends", follow);
  const std::string name = parse_name(parser, arguments);
  std::optional<Connection> connection;
  auto frame = ask_if_live(connection, name, {{"type", "logs"}, {"follow", follow}});
  if (!frame || !connection) print_log(ended_record(name).log);
  while (frame && connection && frame->type() != "ended") {
    protocol::throw_if_error(*frame);
    print_log(protocol::read_bytes(frame->body.at("data")));
    frame = follow ? std::optional(connection->receive()) : std::nullopt;
  }
  return 0;
}

}  // namespace sandlock::cli
