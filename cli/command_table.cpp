#include "cli/command_table.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "cli/commands.hpp"

namespace sandlock::cli {
namespace {

constexpr std::string_view kRun = "Running";
constexpr std::string_view kLive = "Live sandboxes";
constexpr std::string_view kKept = "Workspaces, images and other stores";
constexpr std::string_view kPolicy = "Policies";

constexpr auto kCommands = std::to_array<Subcommand>({
    {"run", run_command, kRun, "Run a command in a new sandbox",
     "run -w . -- make\n"
     "run -p project -p python -- pytest\n"
     "run --net-allow example.com:443 -- curl https://example.com\n"
     "run --workdir . --dry-run -- ./migrate.sh"},
    {"start", start_command, kRun, "Start a sandbox in the background",
     "start --name dev -w .\nstart --name shell --tty -w . -- bash"},
    {"exec", exec_command, kRun, "Run a command in a live sandbox",
     "exec dev -t 5m -- make test\nexec dev --tty -- bash"},
    {"serve", serve_command, kRun, "Serve the E2B API",
     "serve --prepare\nserve --port 0 -m 1G\nserve --template node=node:22"},
    {"mcp", mcp_command, kRun, "Give an agent a sandbox, as an MCP server",
     "mcp --workdir ~/project --name agent\nmcp --image python:3.12 --net-allow pypi.org:443"},
    {"list", list_command, kLive, "List the live sandboxes", "list --json", "ps"},
    {"inspect", inspect_command, kLive, "Show a sandbox's policy and processes",
     "inspect dev --toml > dev.toml"},
    {"stats", stats_command, kLive, "Show what sandboxes use, beside their limits",
     "stats\nstats dev --json"},
    {"ports", ports_command, kLive, "List the ports that a sandbox listens on", "ports dev"},
    {"publish", publish_command, kLive, "Show a sandbox's port on the host's loopback",
     "publish dev 3000\npublish dev 8080:3000"},
    {"attach", attach_command, kLive, "Connect this terminal to a sandbox's PTY",
     "attach shell --detach-key ctrl-a", "connect"},
    {"logs", logs_command, kLive, "Print a started sandbox's recent output", "logs -f dev"},
    {"events", events_command, kLive, "Print what a sandbox has done",
     "events -f dev\nevents --summary dev\nevents --summary ./audit.jsonl"},
    {"allow", allow_command, kLive, "Add rules to a sandbox that runs",
     "allow dev -r ../docs --net-allow pypi.org:443"},
    {"revoke", revoke_command, kLive, "Take rules from a sandbox that runs",
     "revoke dev --net-allow pypi.org:443"},
    {"approve", approve_command, kLive, "Decide what a sandbox would refuse",
     "approve\napprove dev"},
    {"wait", wait_command, kLive, "Wait for a sandbox, and exit with its status", "wait dev"},
    {"signal", signal_command, kLive, "Send a signal into a sandbox",
     "signal shell INT --foreground"},
    {"pause", pause_command, kLive, "Stop every process of a sandbox", "pause dev"},
    {"resume", resume_command, kLive, "Continue a paused sandbox", "resume dev"},
    {"kill", kill_command, kLive, "End sandboxes", "kill dev shell --grace 10"},
    {"diff", diff_command, kKept, "Show a workspace's changes",
     "diff try --stat\ndiff try --patch"},
    {"commit", commit_command, kKept, "Apply a kept workspace",
     "commit try\ncommit try src README.md"},
    {"discard", discard_command, kKept, "Delete a kept workspace or a snapshot", "discard try"},
    {"snapshot", snapshot_command, kKept, "Record a workspace's files, to start from later",
     "snapshot try before-upgrade"},
    {"image pull", image_pull_command, kKept, "Fetch a container image",
     "image pull python:3.12\nimage pull docker-archive:app.tar"},
    {"image list", image_list_command, kKept, "List the images", "image list"},
    {"image remove", image_remove_command, kKept, "Delete images", "image remove python:3.12"},
    {"prune", prune_command, kKept, "List and remove what sandlock no longer needs",
     "prune --dry-run\nprune\nprune try"},
    {"learn", learn_command, kPolicy, "Write the profile that a trusted command needs",
     "learn -o build.toml -- make\n"
     "learn --merge build.toml -- make test\n"
     "learn -o server.toml --timeout 10 -- ./server"},
    {"profile list", profile_list_command, kPolicy, "List your profiles and the presets",
     "profile list"},
    {"profile show", profile_show_command, kPolicy, "Print a profile",
     "profile show python\nprofile show --resolved -p project -p python -m 1G"},
    {"profile delete", profile_delete_command, kPolicy, "Delete your own profiles",
     "profile delete old"},
    {"check", check_command, kPolicy, "Say what this kernel can enforce", "check --json"},
    {"supervise", supervise_command},
    {"__complete", complete_command},
});

}  // namespace

std::span<const Subcommand> subcommands() {
  return kCommands;
}

const Subcommand* take_subcommand(Arguments& arguments) {
  if (arguments.empty() || arguments.front().empty()) return nullptr;
  for (const Subcommand& command : kCommands) {
    const auto name = words(command.alias == arguments.front() ? command.alias : command.name);
    if (name.size() <= arguments.size() &&
        std::equal(name.begin(), name.end(), arguments.begin())) {
      arguments.erase(arguments.begin(), arguments.begin() + std::ssize(name));
      return &command;
    }
  }
  return nullptr;
}

}  // namespace sandlock::cli
