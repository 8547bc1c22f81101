#include "cli/help.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "cli/command_table.hpp"
#include "cli/style.hpp"

namespace sandlock::cli {
namespace {

constexpr size_t kWidth = 80;
constexpr size_t kWidestTerm = 27;

// What most people need. A command that takes a policy lists these first.
constexpr std::string_view kMostUsed =
    "--profile --fs-write --fs-read --net-allow --secret --workdir --image --timeout --max-memory "
    "--explain";

struct Row {
  std::string group;
  std::string term;
  std::string text;
};

std::string heading(std::string_view text) {
  return paint(STDOUT_FILENO, Tone::Strong, cat(text, ':'));
}

// `text` after `start`, with each of its lines at the column `indent`.
std::string wrap(std::string start, std::string_view text, size_t indent) {
  std::string done;
  std::string line = std::move(start);
  if (indent > 0 && line.size() + 2 > indent) done = std::exchange(line, "") + '\n';
  line.resize(indent, ' ');
  for (const std::string_view word : words(text)) {
    if (line.size() > indent && line.size() + 1 + word.size() > kWidth) {
      done += std::exchange(line, std::string(indent, ' ')) + '\n';
    }
    line += cat(line.size() > indent ? " " : "", word);
  }
  return done + line + '\n';
}

// Groups come in the order in which they first appear.
std::string sections(const std::vector<Row>& rows) {
  size_t widest = 0;
  std::vector<std::string> groups;
  for (const Row& row : rows) {
    if (row.term.size() <= kWidestTerm) widest = std::max(widest, row.term.size());
    if (std::ranges::count(groups, row.group) == 0) groups.push_back(row.group);
  }
  std::string text;
  for (const std::string& group : groups) {
    text += cat('\n', heading(group), '\n');
    for (const Row& row : rows) {
      if (row.group == group) text += wrap("  " + row.term, row.text, widest + 4);
    }
  }
  return text;
}

std::string examples_section(std::string_view examples) {
  std::string text = cat('\n', heading("Examples"), '\n');
  for (const std::string_view line : split(examples, '\n')) text += cat("  sandlock ", line, '\n');
  return text;
}

std::string term_of(const OptionSpec& option) {
  const auto names = split(option.names, ',');
  return cat(names.size() > 1 ? cat(names.front(), ", ") : "    ", names.back(),
             option.value_name.empty() ? "" : " ", option.value_name);
}

}  // namespace

std::string overview(std::string_view prefix) {
  std::vector<Row> rows;
  for (const Subcommand& command : subcommands()) {
    if (command.group.empty() || !command.name.starts_with(prefix)) continue;
    rows.push_back({std::string(command.group),
                    cat(command.name, command.alias.empty() ? "" : ", ", command.alias),
                    std::string(command.summary)});
  }
  const std::string usage = cat(heading("Usage"), " sandlock ", prefix, "COMMAND [OPTIONS]\n");
  if (!prefix.empty()) return usage + sections(rows);
  return cat(usage, "\nRun programs with only the files, network and resources that you grant.\n",
             examples_section("run -w . -- make\nrun -p project -p python -- pytest\n"
                              "run --explain -- ./tool"),
             sections(rows),
             "\nSee `sandlock COMMAND --help`, `sandlock --version` and `man sandlock`.\n");
}

std::string command_help(const Syntax& syntax, std::string_view examples) {
  std::string usage = cat(heading("Usage"), " sandlock ", syntax.command,
                          syntax.options.empty() ? "" : " [OPTIONS]");
  std::vector<Row> rows;
  for (const OptionSpec& positional : syntax.positionals) {
    usage += ' ' + positional.names;
    rows.push_back({"Arguments", positional.value_name, positional.help});
  }
  if (syntax.takes_command) usage += " [--] [COMMAND [ARG...]]";
  std::vector<const OptionSpec*> first;
  if (syntax.find("--profile") != nullptr) {
    for (const std::string_view name : words(kMostUsed)) first.push_back(syntax.find(name));
    std::erase(first, nullptr);
  }
  for (const OptionSpec* option : first)
    rows.push_back({"Most used", term_of(*option), option->help});
  for (const OptionSpec& option : syntax.options) {
    if (std::ranges::count(first, &option) > 0) continue;
    rows.push_back({option.group, term_of(option), option.help});
  }
  rows.push_back({"Options", "-h, --help", "Print this help"});
  return cat(usage, "\n\n", wrap("", syntax.description, 0), examples_section(examples),
             sections(rows));
}

}  // namespace sandlock::cli
