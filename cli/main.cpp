#include <fcntl.h>

#include <algorithm>

#include "base/startup.hpp"
#include "base/text.hpp"
#include "cli/command_table.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"
#include "cli/report.hpp"
#include "sandlock/error.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::cli {
namespace {

bool asks_for_help(std::string_view word) {
  return word == "--help" || word == "-h";
}

bool has_subcommands(std::string_view word) {
  return word == "profile" || word == "image";
}

// For words that name no sub-command.
void help_or_refuse(const Arguments& arguments) {
  const bool nested = !arguments.empty() && has_subcommands(arguments.front());
  const std::string prefix = nested ? arguments.front() + ' ' : "";
  const size_t at = nested ? 1 : 0;
  const std::string word = at < arguments.size() ? arguments[at] : "";
  if (asks_for_help(word)) return print(overview(prefix));
  if (word == "--version" || word == "-V") return print("sandlock " SANDLOCK_VERSION "\n");

  std::vector<std::string> known;
  for (const Subcommand& command : subcommands()) {
    if (command.group.empty() || !command.name.starts_with(prefix)) continue;
    known.emplace_back(words(command.name).at(at));
  }
  std::string meant = word;  // by habit from other tools
  if (!nested && word == "ls") meant = "list";
  if (!nested && (word == "stop" || word == "rm")) meant = "kill";
  std::string problem = cat("there is no command ", quote(prefix + word), suggestion(meant, known));
  if (word.empty()) problem = "a command is needed, such as " + quote(prefix + known.front());
  if (word.starts_with('-'))
    problem = "options follow a command, as in `sandlock run -w . -- make`";
  throw PolicyError(cat(problem, " (see `sandlock ", prefix, "--help`)"));
}

int dispatch(Arguments arguments) {
  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    // Nothing but a sub-command's name is kept, so that `help run -- x` runs nothing.
    arguments.resize(std::min<size_t>(arguments.size(), 2));
    if (arguments.size() == 2 && !has_subcommands(arguments.front())) arguments.pop_back();
    arguments.emplace_back("--help");
  }
  const Subcommand* command = take_subcommand(arguments);
  if (command == nullptr) {
    help_or_refuse(arguments);
    return 0;
  }
  try {
    return command->run(arguments);
  } catch (const HelpWanted& help) {
    print(command_help(help.syntax, command->examples));
    return 0;
  }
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
  return sandlock::run_main([&] {
    try {
      fill_closed_streams();
      return dispatch({argv + std::min(argc, 1), argv + argc});
    } catch (const std::exception& error) {
      report_error(error.what());
      return sandlock::kStatusFailure;
    }
  });
}
