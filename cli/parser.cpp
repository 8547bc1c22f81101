#include "cli/parser.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "policy/lacking.hpp"
#include "policy/options.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

// What people type from habit with other tools.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kHabits{{
    {"--read", "--fs-read"},
    {"--ro", "--fs-read"},
    {"--ro-bind", "--fs-read"},
    {"--write", "--fs-write"},
    {"--rw", "--fs-write"},
    {"--bind", "--fs-write"},
    {"--volume", "--fs-mount"},
    {"--network", "--net-allow"},
    {"--allow-net", "--net-allow"},
    {"--setenv", "--env"},
    {"--chdir", "--cwd"},
}};

bool is_policy_flag(std::string_view typed) {
  return std::ranges::any_of(policy_options(), [&](const Option& option) {
    return std::ranges::count(split(option.flags, ','), typed) > 0;
  });
}

std::string nearest_option(const Syntax& syntax, const std::string& typed) {
  const auto offer = [](std::string_view name) { return cat("; did you mean ", quote(name), '?'); };
  for (const auto& [habit, ours] : kHabits) {
    if (habit == typed && syntax.find(ours) != nullptr) return offer(ours);
  }
  if (syntax.command == "signal" && !typed.starts_with("--")) return "; write `signal NAME 9`";
  if (syntax.command == "exec" && is_policy_flag(typed)) return "; `start` has set the policy";
  if (syntax.command == "learn" && is_policy_flag(typed))
    return "; add it to the profile afterwards";
  if (typed.size() <= 2) return "";
  std::vector<std::string> known;
  known.reserve(syntax.options.size());
  for (const OptionSpec& option : syntax.options) {
    known.emplace_back(split(option.names, ',').back());
  }
  for (const std::string& name : known) {
    if (name.ends_with(typed.substr(1))) return offer(name);
  }
  std::string near = suggestion(typed, known);
  for (const std::string& name : known) {
    if (near.empty() && name.starts_with(typed)) return offer(name);
  }
  return near;
}

}  // namespace

bool OptionSpec::has_name(std::string_view name) const {
  const std::string_view all = names;
  const size_t comma = all.find(',');
  return all.substr(0, comma) == name || all.substr(comma + 1) == name;
}

const OptionSpec* Syntax::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(options, [&](const OptionSpec& one) { return one.has_name(name); });
  return found == options.end() ? nullptr : &*found;
}

Parser::Parser(std::string_view command, std::string_view description)
    : syntax_{std::string(command), std::string(description)} {}

void Parser::flag(std::string_view names, std::string_view help, bool& value) {
  option(names, "", help, [&value](const std::string& text) {
    if (text != "true") throw PolicyError("it takes no value");
    value = true;
  });
}

void Parser::option(std::string_view names, std::string_view value_name, std::string_view help,
                    Take take) {
  syntax_.options.push_back(
      {std::string(names), std::string(value_name), std::string(help), group_});
  takes_.push_back(std::move(take));
}

void Parser::positional(std::string_view name, std::string_view help, std::string& value) {
  syntax_.positionals.push_back({std::string(name), std::string(name), std::string(help)});
  positional_takes_.emplace_back([&value](const std::string& word) { value = word; });
  ++required_;
}

void Parser::positionals(std::string_view name, std::string_view help, Arguments& values,
                         bool required) {
  syntax_.positionals.push_back(
      {required ? cat(name, "...") : cat('[', name, "...]"), std::string(name), std::string(help)});
  positional_takes_.emplace_back([&values](const std::string& word) { values.push_back(word); });
  syntax_.last_repeats = true;
  required_ += required ? 1 : 0;
}

void Parser::command(Arguments& argv) {
  command_ = &argv;
  syntax_.takes_command = true;
}

bool Parser::was_typed(std::string_view name) const {
  return std::ranges::any_of(used_,
                             [&](size_t index) { return syntax_.options[index].has_name(name); });
}

void Parser::refuse(std::string_view message) const {
  throw PolicyError(cat(message, " (see `sandlock ", syntax_.command, " --help`)"));
}

// Whether the option takes a value.
bool Parser::meet_option(const std::string& name) {
  if (name == "-h" || name == "--help") throw HelpWanted{syntax_};
  const OptionSpec* option = syntax_.find(name);
  if (option == nullptr) {
    if (const auto* lacking = find_lacking(name))
      throw PolicyError(describe_lacking(name, lacking->advice));
    refuse(cat("there is no option ", quote(name), nearest_option(syntax_, name)));
  }
  const size_t index = option - syntax_.options.data();
  if (std::ranges::count(used_, index) == 0) used_.push_back(index);
  return !option->value_name.empty();
}

// Whether the next word is this one's value.
bool Parser::meet_word(const std::string& word) {
  if (word == "-it" || word == "-ti") {
    throw PolicyError(cat("-t is the timeout here; for a terminal use ",
                          syntax_.find("-i") != nullptr ? "-i, or --tty for a new PTY" : "--tty"));
  }
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  if (word.starts_with("--")) {
    const bool takes_value = meet_option(name);
    if (equals == word.size() - 1) throw PolicyError(name + " needs a value after its '='");
    return takes_value && equals == std::string::npos;
  }
  if (syntax_.find('-' + name) != nullptr) {
    refuse(cat("there is no option ", quote(name), "; did you mean '-", name, "'?"));
  }
  for (size_t at = 1; at < word.size(); ++at) {
    if (meet_option(cat('-', word[at]))) return at + 1 == word.size();
  }
  return false;
}

// Moves the command out, and returns the rest.
Arguments Parser::split_off_command(const Arguments& arguments) {
  auto word = arguments.begin();
  for (size_t spare = 0; word != arguments.end() && *word != "--"; ++word) {
    if (word->size() > 1 && word->starts_with('-')) {
      if (!meet_word(*word)) continue;
      if (word + 1 == arguments.end() || word[1] == "--") {
        throw PolicyError(cat(*word, " needs a value",
                              *word == "-t" ? ": it is the timeout; --tty gives a terminal" : ""));
      }
      ++word;
    } else if (spare++ == syntax_.positionals.size() && command_ != nullptr) {
      break;
    }
  }
  if (command_ == nullptr) return arguments;
  command_->assign(word + (word != arguments.end() && *word == "--" ? 1 : 0), arguments.end());
  return {arguments.begin(), word};
}

void Parser::take_positionals(const Arguments& words) const {
  const size_t named = syntax_.positionals.size();
  if (words.size() < required_) {
    refuse(syntax_.positionals[words.size()].value_name + " is required");
  }
  if (words.size() > named && !syntax_.last_repeats) {
    refuse(quote(words[named]) + " was not expected");
  }
  for (size_t at = 0; at < words.size(); ++at) {
    positional_takes_[std::min(at, named - 1)](words[at]);
  }
}

void Parser::parse(const Arguments& arguments) {
  Arguments ours = split_off_command(arguments);
  std::ranges::reverse(ours);

  // CLI11 hears only of the options that were typed: each one costs start-up time.
  CLI::App app;
  app.set_help_flag();
  std::map<const CLI::Option*, std::pair<size_t, size_t>> progress;  // its index; values taken
  for (const size_t index : used_) {
    const OptionSpec& spec = syntax_.options[index];
    CLI::Option* option =
        spec.value_name.empty() ? app.add_flag(spec.names) : app.add_option(spec.names);
    progress[option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)] = {index, 0};
  }
  const CLI::Option* spare = app.add_option("words")->expected(0, -1)->allow_extra_args();
  try {
    app.parse(ours);
  } catch (const CLI::ParseError& error) {
    refuse(escape(error.what()));
  }

  take_positionals(spare->results());
  // The other options are taken all the same, so that --status-fd can report the refusal.
  std::string refusal;
  for (const CLI::Option* option : app.parse_order()) {
    if (option == spare) continue;
    auto& [index, taken] = progress.at(option);
    try {
      takes_[index](option->results().at(taken++));
    } catch (const PolicyError& error) {
      if (!refusal.empty()) continue;
      refusal = cat(split(syntax_.options[index].names, ',').back(), ": ", error.what());
    }
  }
  if (!refusal.empty()) throw PolicyError(refusal);
}

}  // namespace sandlock::cli
