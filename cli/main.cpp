#include <fcntl.h>

#include <array>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

constexpr int kFailure = 125;

struct Entry {
  std::string_view name;
  int (*run)(const Arguments&);
  std::string_view summary;  // empty if it is not listed
};

constexpr auto kCommands = std::to_array<Entry>({
    {"run", run_command, "Run a command in a new sandbox"},
    {"start", start_command, "Start a sandbox in the background"},
    {"exec", exec_command, "Run a command in a live sandbox"},
    {"attach", attach_command, "Connect this terminal to a sandbox's PTY"},
    {"connect", attach_command, ""},
    {"list", list_command, "List the live sandboxes"},
    {"ps", list_command, ""},
    {"inspect", inspect_command, "Show a sandbox's policy and processes"},
    {"logs", logs_command, "Print a started sandbox's recent output"},
    {"wait", wait_command, "Wait for a sandbox, and exit with its status"},
    {"signal", signal_command, "Send a signal into a sandbox"},
    {"pause", pause_command, "Stop every process of a sandbox"},
    {"resume", resume_command, "Continue a paused sandbox"},
    {"kill", kill_command, "End sandboxes"},
    {"diff", diff_command, "Show a kept workspace's changes"},
    {"commit", commit_command, "Apply a kept workspace"},
    {"discard", discard_command, "Delete a kept workspace"},
    {"serve", serve_command, "Serve the E2B API on loopback"},
    {"check", check_command, "Say what this kernel can enforce"},
    {"supervise", supervise_command, ""},
});

int dispatch(const std::string& name, const Arguments& arguments) {
  std::vector<std::string> names;
  std::vector<std::vector<std::string>> rows;
  for (const Entry& entry : kCommands) {
    if (entry.name == name) return entry.run(arguments);
    if (entry.summary.empty()) continue;
    names.emplace_back(entry.name);
    rows.push_back({cat("  ", entry.name), std::string(entry.summary)});
  }
  if (name == "--version") {
    print("sandlock " SANDLOCK_VERSION "\n");
  } else if (name == "--help" || name == "-h") {
    print("Usage: sandlock COMMAND [OPTIONS]\n\n" + format_table(rows));
  } else {
    throw PolicyError(
        cat(name.empty() ? "a command is needed" : "there is no command " + quote(name),
            " (see `sandlock --help`)", suggestion(name, names)));
  }
  return 0;
}

// Otherwise the first file that we open would become a stream.
void fill_closed_streams() {
  for (int stream = 0; stream < 3; ++stream) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream) {
      throw SandboxError("a standard stream is closed, and /dev/null cannot take its place");
    }
  }
}

}  // namespace
}  // namespace sandlock::cli

int main(int argc, char** argv) {
  using namespace sandlock::cli;
  try {
    fill_closed_streams();
    return dispatch(argc > 1 ? argv[1] : "", {argv + std::min(argc, 2), argv + argc});
  } catch (const HelpShown&) {
    return 0;
  } catch (const std::exception& error) {
    complain(error.what());
    return kFailure;
  }
}
