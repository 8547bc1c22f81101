// `ports` and `publish`.
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/live_sandbox.hpp"
#include "cli/output.hpp"
#include "policy/checks.hpp"
#include "protocol/codec.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

int ports_command(const Arguments& arguments) {
  Parser parser("ports",
                "List the ports that a sandbox listens on, and where the host finds each.");
  bool json = false;
  parser.flag("--json", "Print an array of objects", json);
  const std::string name = parse_name(parser, arguments);
  const protocol::Message reply = ask(name, protocol::request::Status{});
  const protocol::Summary& summary = reply.expect<protocol::reply::Status>().sandbox;
  if (!summary.ports) {
    throw SandboxError(cat("an older sandlock started ", quote(name), "; start it again"));
  }
  std::vector<std::vector<std::string>> rows{{"PORT", "PROTOCOL", "HOST ADDRESS", "HOST PORT"}};
  for (const protocol::ListeningPort& one : *summary.ports) {
    rows.push_back({cat(one.port), one.protocol, one.host_address.value_or("-"),
                    one.host_port ? cat(*one.host_port) : "-"});
  }
  print(json ? protocol::display(protocol::write_summary(summary)["ports"], 2) + '\n'
             : format_table(rows));
  return 0;
}

int publish_command(const Arguments& arguments) {
  Parser parser("publish", "Show a sandbox's TCP port on the host's loopback, and print its URL.");
  std::string name;
  std::string ports;
  parser.positional("NAME", "The sandbox", name);
  parser.positional("PORT", "Its port, or HOST_PORT:PORT", ports);
  parser.parse(arguments);
  check_publication(ports);
  const protocol::Message reply = ask(name, protocol::request::Publish{ports});
  print(escape(reply.expect<protocol::reply::Published>().url) + '\n');
  return 0;
}

}  // namespace sandlock::cli
