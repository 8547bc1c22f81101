// The commands on workspaces and snapshots.
#include <unistd.h>

#include <algorithm>

#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "sandlock/error.hpp"
#include "workspace/patch.hpp"
#include "workspace/still.hpp"

namespace sandlock::cli {
namespace {

using workspace::FilePatch;
using workspace::Workspace;

// A change under review must not be able to hide itself, even with a carriage return.
std::string escape_patch(std::string_view patch) {
  std::string shown;
  for (size_t end = 0; (end = patch.find_first_of("\n\t")) != std::string_view::npos;) {
    shown += escape(patch.substr(0, end)) + patch[end];
    patch.remove_prefix(end + 1);
  }
  return shown + escape(patch);
}

std::string list_changes(Workspace& layer) {
  std::string list;
  for (const Change& change : layer.plan().changes()) {
    list += cat(change.kind, "  ", escape(change.path), '\n');
  }
  return list;
}

std::string write_patch(Workspace& layer) {
  const bool is_for_eyes = isatty(STDOUT_FILENO) != 0;
  std::string text;
  make_patches(layer.record(), layer.main_side(), layer.plan(), /*with_data=*/!is_for_eyes,
               [&](const FilePatch& patch) { text += patch.text; });
  return is_for_eyes ? escape_patch(text) : text;
}

std::string count_changes(Workspace& layer) {
  std::vector<std::vector<std::string>> rows;
  size_t added = 0;
  size_t removed = 0;
  make_patches(layer.record(), layer.main_side(), layer.plan(), /*with_data=*/false,
               [&](const FilePatch& patch) {
                 rows.push_back({patch.path, patch.is_binary
                                                 ? "| binary"
                                                 : cat("| +", patch.added, " -", patch.removed)});
                 added += patch.added;
                 removed += patch.removed;
               });
  if (rows.empty()) return "";
  const auto count = [](size_t number, std::string_view noun) {
    return cat(number, ' ', noun, number == 1 ? "" : "s");
  };
  return cat(format_table(rows), count(rows.size(), "file"), " changed, ",
             count(added, "insertion"), "(+), ", count(removed, "deletion"), "(-)\n");
}

}  // namespace

int diff_command(const Arguments& arguments) {
  Parser parser("diff", "List what a workspace or a snapshot adds, modifies and deletes.");
  std::string name;
  bool patch = false;
  bool stat = false;
  parser.positional("NAME", "The live sandbox, kept workspace or snapshot", name);
  parser.flag("-p,--patch", "Print a unified diff", patch);
  parser.flag("--stat", "Count the lines that change in each file", stat);
  parser.parse(arguments);

  raise_descriptor_limit();  // each layer of a chain holds some
  // It is printed afterwards, or a pager would keep the sandbox stopped.
  std::string text;
  std::string left_out;
  workspace::read_still(name, {}, [&](Workspace& layer) {
    if (!stat && !patch) text = list_changes(layer);
    if (stat) text = count_changes(layer);
    if (patch) text += write_patch(layer);
    left_out = workspace::describe_left_out({.too_deep = layer.plan().too_deep});
  });
  print(text);
  if (!left_out.empty()) complain(left_out);
  return 0;
}

int commit_command(const Arguments& arguments) {
  Parser parser("commit", "Apply a kept workspace to its folder, or finish an interrupted commit.");
  std::string name;
  Arguments paths;
  bool force = false;
  parser.positional("NAME", "The kept workspace", name);
  parser.positionals("PATH", "Apply only these, and keep the rest", paths, /*required=*/false);
  parser.flag("--force", "Overwrite what was also changed outside", force);
  parser.parse(arguments);

  raise_descriptor_limit();
  Workspace kept = Workspace::open(name);
  bool is_gone = false;
  try {
    is_gone = kept.commit(force, paths);
  } catch (const SandboxError& error) {
    throw SandboxError(cat(error.what(), "; ", kept.advice()));
  }
  if (!paths.empty()) return 0;
  const std::string left_out = describe_left_out(kept.plan());
  if (!left_out.empty()) complain(left_out);
  if (is_gone) return 0;
  complain(kept.advice());
  return force || kept.plan().too_deep.empty() ? 0 : kStatusFailure;
}

int discard_command(const Arguments& arguments) {
  Parser parser("discard", "Delete a kept workspace or a snapshot, leaving its folder as it is.");
  std::string name;
  bool force = false;
  parser.positional("NAME", "The kept workspace or snapshot", name);
  parser.flag("--force", "Even if an interrupted commit has applied part of it", force);
  parser.parse(arguments);
  Workspace::discard(name, force);
  return 0;
}

int snapshot_command(const Arguments& arguments) {
  Parser parser("snapshot", "Record the files of a workspace, for --from to start from.");
  std::string name;
  std::string snapshot;
  parser.positional("NAME", "The live sandbox or kept workspace", name);
  parser.positional("SNAPSHOT", "The name to give it", snapshot);
  parser.parse(arguments);
  raise_descriptor_limit();
  workspace::take_snapshot(name, {}, snapshot);
  return 0;
}

}  // namespace sandlock::cli
