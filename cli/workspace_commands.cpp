#include "cli/workspace_commands.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

nlohmann::json kept_workspaces() {
  return nlohmann::json::array();
}

std::optional<std::string> namespace_refusal() {
  return "not available in this build";
}

int diff_command(const Arguments& /*arguments*/) {
  throw PolicyError("workspaces are not available in this build");
}

int commit_command(const Arguments& arguments) {
  return diff_command(arguments);
}

int discard_command(const Arguments& arguments) {
  return diff_command(arguments);
}

}  // namespace sandlock::cli
