// The server is a program of its own, so that it costs `sandlock run` nothing.
#include "cli/command_flags.hpp"
#include "cli/commands.hpp"
#include "cli/image_commands.hpp"
#include "cli/policy_flags.hpp"
#include "policy/handover.hpp"
#include "policy/http_rules.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

int mcp_command(const Arguments& arguments) {
  Parser parser("mcp", "Give an agent one sandbox, as an MCP server on stdin and stdout.");
  std::optional<std::string> name;
  add_name_flag(parser, name);
  const PolicyFlags flags(parser);
  parser.parse(arguments);

  Arguments profile_command;
  Policy policy = flags.resolve(profile_command);
  if (policy.on_exit == BranchAction::Commit || policy.on_error == BranchAction::Commit) {
    throw PolicyError(
        "an agent's writes are never committed unseen; drop 'commit', and run `sandlock commit` "
        "afterwards");
  }
  if (!parser.was_typed("--explain")) policy.explain = true;
  validate_policy(policy);
  for (const KeptValue& kept : kept_values(policy)) {
    if (kept.source.kind != ValueSource::Kind::Descriptor) continue;
    throw PolicyError(kept.label() + ": a restore reads the value anew; use env: or file:");
  }
  if (policy.image) prepare_image(policy, /*quiet=*/false);
  Handover settings;
  if (name) settings.add("name", *name);
  settings.exec("sandlock-mcp", policy);
}

}  // namespace sandlock::cli
