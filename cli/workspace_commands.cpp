
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "sandlock/error.hpp"
#include "workspace/patch.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::cli {
namespace {

using workspace::Workspace;

std::string parse_workspace(Parser& parser, const Arguments& arguments) {
  std::string name;
  parser.positional("NAME", "The kept workspace", name);
  parser.parse(arguments);
  return name;
}

// A change under review must not be able to hide itself, even with a carriage return.
void print_escaped(std::string_view patch) {
  std::string shown;
  for (size_t end = 0; (end = patch.find_first_of("\n\t")) != std::string_view::npos;) {
    shown += escape(patch.substr(0, end)) + patch[end];
    patch.remove_prefix(end + 1);
  }
  print(shown + escape(patch));
}

}  // namespace

int diff_command(const Arguments& arguments) {
  Parser parser("diff", "List what a kept workspace would add, modify and delete.");
  bool patch = false;
  parser.flag("-p,--patch", "Print a unified diff", patch);
  Workspace kept = Workspace::open(parse_workspace(parser, arguments));
  if (patch) {
    write_patch(kept.record(), kept.plan(), isatty(STDOUT_FILENO) != 0 ? print_escaped : print);
    return 0;
  }
  std::string list;
  for (const Change& change : kept.plan().changes()) {
    list += cat(change.kind, "  ", escape(change.path), '\n');
  }
  print(list);
  return 0;
}

int commit_command(const Arguments& arguments) {
  Parser parser("commit", "Apply a kept workspace to its folder, or finish an interrupted commit.");
  bool force = false;
  parser.flag("--force", "Overwrite what was also changed outside", force);
  Workspace kept = Workspace::open(parse_workspace(parser, arguments));
  try {
    kept.commit(force);
  } catch (const Error& error) {
    throw SandboxError(cat(error.what(), "; ", kept.advice()));
  }
  if (!kept.plan().withheld.empty()) complain(describe_withheld(kept.plan()));
  return 0;
}

int discard_command(const Arguments& arguments) {
  Parser parser("discard", "Delete a kept workspace, leaving its folder as it is.");
  bool force = false;
  parser.flag("--force", "Even if an interrupted commit has applied part of it", force);
  const std::string name = parse_workspace(parser, arguments);
  Workspace::discard(name, force);
  return 0;
}

}  // namespace sandlock::cli
