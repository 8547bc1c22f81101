#include "cli/live_sandbox.hpp"

#include "base/text.hpp"

namespace sandlock::cli {
namespace {

using protocol::Connection;
using protocol::Message;

constexpr auto kPatience = std::chrono::seconds(5);

}  // namespace

Message ask(const std::string& name, const protocol::Request& request) {
  Connection connection(protocol::connect_to_sandbox(name));
  connection.send(request);
  std::optional<Message> reply = connection.receive_for(kPatience);
  if (!reply) {
    throw SandboxError(cat("sandbox ", quote(name), " does not answer; if it is a stopped job, ",
                           "continue it with `fg`. The request is carried out if it wakes."));
  }
  reply->throw_if_error();
  return std::move(*reply);
}

std::string parse_name(Parser& parser, const Arguments& arguments) {
  std::string name;
  parser.positional("NAME", "The sandbox", name);
  parser.parse(arguments);
  return name;
}

std::optional<Message> ask_if_live(std::optional<Connection>& connection, const std::string& name,
                                   const protocol::Request& request) {
  const bool prompt = !std::holds_alternative<protocol::request::Wait>(request);
  auto socket = protocol::find_sandbox(name);
  if (!socket) return std::nullopt;
  try {
    connection.emplace(std::move(*socket)).send(request);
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

}  // namespace sandlock::cli
