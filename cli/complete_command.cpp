// `sandlock __complete WORD... CURRENT`, for the scripts in completions/. The first line says what
// the shell should offer itself: files, folders, command or nothing. Each further line is a
// candidate, and may have a tab and a description.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/command_table.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "confine/syscalls.hpp"
#include "policy/checks.hpp"
#include "policy/profile/profile.hpp"
#include "protocol/places.hpp"
#include "workspace/upkeep.hpp"

namespace sandlock::cli {
namespace {

struct Offer {
  std::string_view kind = "nothing";
  std::map<std::string, std::string> candidates;

  template <class Names>
  static Offer of(const Names& names) {
    Offer offer;
    for (const auto& name : names) offer.candidates.emplace(name, "");
    return offer;
  }
};

Offer sandbox_names(std::string_view command) {
  Offer offer;
  const bool only_stored = command == "commit" || command == "discard";
  if (only_stored || command == "diff" || command == "snapshot" || command == "prune") {
    for (const auto& kept : workspace::list_kept()) offer.candidates[kept.name];
    if (only_stored) return offer;
  }
  const bool ended_too = command == "wait" || command == "logs" || command == "events" ||
                         command == "kill" || command == "prune";
  for (const protocol::RuntimeFolder& folder : protocol::runtime_folders()) {
    for (const std::string& name : folder.names(protocol::kSocketSuffix)) {
      if (command != "prune" && (folder.connect(name) || errno == EAGAIN)) offer.candidates[name];
    }
    if (!ended_too) continue;
    for (const std::string& name : folder.names(protocol::kEndedSuffix)) offer.candidates[name];
  }
  return offer;
}

Offer values_for(const OptionSpec& spec, std::string_view command) {
  const std::string& value = spec.value_name;
  if (value == "PATH" || value == "FILE" || value == "GLOB") return {"files"};
  if (value == "DIR") return {"folders"};
  if (value == "PROFILE") return Offer::of(profile::names());
  if (value == "ACTION") return Offer::of(words("commit abort keep defer"));
  if (spec.has_name("--from") || spec.has_name("--workspace")) {
    Offer offer;
    for (const auto& kept : workspace::list_kept()) {
      if (kept.record.is_snapshot == spec.has_name("--from")) offer.candidates[kept.name];
    }
    return offer;
  }
  if (value == "GROUP") return Offer::of(words("sysv_ipc ptrace"));
  if (value == "SIGNAL") return Offer::of(words("HUP INT QUIT KILL USR1 USR2 TERM CONT STOP"));
  if (spec.has_name("--allow-degraded") || spec.has_name("--disable")) {
    return Offer::of(kProtectionNames);
  }
  if (value == "NAME" && !spec.names.starts_with('-')) return sandbox_names(command);
  Offer offer;
  if (spec.has_name("--extra-deny-syscall")) {
    for (const auto& group : confine::syscall_groups()) offer.candidates.emplace(group.name, "");
  }
  return offer;
}

Offer within_command(const Syntax& syntax, const Arguments& typed, const std::string& current) {
  const size_t named = syntax.positionals.size();
  size_t spare = 0;
  for (size_t at = 0; at < typed.size(); ++at) {
    const std::string& word = typed[at];
    if (word == "--") return {at + 1 == typed.size() ? "command" : "files"};
    if (!word.starts_with('-')) {
      if (spare++ == named && syntax.takes_command) return {"files"};
    } else if (const OptionSpec* option = syntax.find(word);
               option != nullptr && !option->value_name.empty() && ++at == typed.size()) {
      return values_for(*option, syntax.command);
    }
  }
  if (current.starts_with('-')) {
    Offer offer{.candidates = {{"--help", "Print this help"}}};
    for (const OptionSpec& option : syntax.options) {
      for (const auto name : split(option.names, ',')) offer.candidates.emplace(name, option.help);
    }
    return offer;
  }
  if (spare < named || syntax.last_repeats) {
    return values_for(syntax.positionals[std::min(spare, named - 1)], syntax.command);
  }
  return syntax.takes_command ? Offer{"command"} : Offer{};
}

Offer offer_for(Arguments typed, const std::string& current) {
  Offer offer;
  if (const Subcommand* command = take_subcommand(typed)) {
    try {
      if (!command->group.empty()) command->run({"--help"});
    } catch (const HelpWanted& help) {
      return within_command(help.syntax, typed, current);
    }
    return offer;
  }
  if (typed.empty() && current.starts_with('-')) return Offer::of(words("--help --version"));
  for (const Subcommand& command : subcommands()) {
    const auto name = words(command.name);
    if (command.group.empty() || name.size() <= typed.size() ||
        !std::equal(typed.begin(), typed.end(), name.begin())) {
      continue;
    }
    offer.candidates.emplace(name[typed.size()],
                             name.size() == typed.size() + 1 ? command.summary : "");
  }
  return offer;
}

}  // namespace

int complete_command(const Arguments& arguments) {
  if (arguments.empty()) return 0;
  const std::string& current = arguments.back();
  const Offer offer = offer_for({arguments.begin(), arguments.end() - 1}, current);
  std::string text = cat(offer.kind, '\n');
  for (const auto& [word, help] : offer.candidates) {
    if (word.starts_with(current)) text += cat(escape(word), help.empty() ? "" : "\t", help, '\n');
  }
  print(text);
  return 0;
}

}  // namespace sandlock::cli
