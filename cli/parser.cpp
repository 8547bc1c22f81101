#include "cli/parser.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/text.hpp"
#include "cli/output.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

struct Parser::State {
  CLI::App app;
  std::string group = "Options";
  std::vector<std::string> known{"-h", "--help"};
  std::vector<std::string> with_value;
  size_t positionals = 0;
  Arguments* command = nullptr;

  void learn(std::string_view names, bool takes_value) {
    for (const std::string_view name : split(names, ',')) {
      known.emplace_back(name);
      if (takes_value) with_value.emplace_back(name);
    }
  }

  // Whether the next word is this option's value. Throws if there is no such option.
  [[nodiscard]] bool wants_value(const std::string& word) const {
    if (word == "-it" || word == "-ti") {
      throw PolicyError("-t is the timeout here; for a terminal use -i, or --tty for a new PTY");
    }
    const auto takes_value = [&](const std::string& name) {
      if (std::ranges::count(known, name) == 0) {
        throw PolicyError(cat("there is no option ", quote(name), " (see `", app.get_name(),
                              " --help`)", name.size() > 2 ? suggestion(name, known) : ""));
      }
      return std::ranges::count(with_value, name) > 0;
    };
    if (word.starts_with("--")) {
      return takes_value(word.substr(0, word.find('='))) && word.find('=') == std::string::npos;
    }
    for (size_t at = 1; at < word.size(); ++at) {
      if (takes_value(cat('-', word[at]))) return at + 1 == word.size();
    }
    return false;
  }

  // Moves the command out, and returns the rest.
  [[nodiscard]] Arguments split_off_command(const Arguments& arguments) const {
    auto word = arguments.begin();
    for (size_t spare = 0; word != arguments.end() && *word != "--"; ++word) {
      if (word->size() > 1 && word->starts_with('-')) {
        if (!wants_value(*word)) continue;
        if (word + 1 == arguments.end() || word[1] == "--") {
          throw PolicyError(
              cat(*word, " needs a value",
                  *word == "-t" ? ": it is the timeout; --tty gives a terminal" : ""));
        }
        ++word;
      } else if (spare++ == positionals && command != nullptr) {
        break;
      }
    }
    if (command == nullptr) return arguments;
    command->assign(word + (word != arguments.end() && *word == "--" ? 1 : 0), arguments.end());
    return {arguments.begin(), word};
  }
};

Parser::Parser(std::string_view command, std::string_view description)
    : state_(std::make_unique<State>()) {
  state_->app.name(cat("sandlock ", command));
  state_->app.description(std::string(description));
}

Parser::~Parser() = default;

void Parser::group(std::string_view heading) {
  state_->group = heading;
}

void Parser::flag(std::string_view names, std::string_view help, bool& value) {
  state_->learn(names, false);
  state_->app.add_flag_callback(
                 std::string(names), [&value] { value = true; }, std::string(help))
      ->disable_flag_override()
      ->group(state_->group);
}

void Parser::option(std::string_view names, std::string_view value_name, std::string_view help,
                    Take take) {
  state_->learn(names, true);
  const auto each = [label = state_->known.back(),
                     take = std::move(take)](const Arguments& values) {
    try {
      std::ranges::for_each(values, take);
    } catch (const PolicyError& error) {
      throw PolicyError(cat(label, ": ", error.what()));
    }
    return true;
  };
  state_->app.add_option(std::string(names), CLI::callback_t(each), std::string(help))
      ->type_name(std::string(value_name))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->group(state_->group);
}

void Parser::positional(std::string_view name, std::string_view help, std::string& value) {
  ++state_->positionals;
  state_->app.add_option(std::string(name), value, std::string(help))->type_name("")->required();
}

void Parser::positionals(std::string_view name, std::string_view help, Arguments& values) {
  state_->app.add_option(std::string(name), values, std::string(help))->type_name("")->required();
}

void Parser::command(Arguments& argv) {
  state_->command = &argv;
}

void Parser::parse(const Arguments& arguments) {
  Arguments ours = state_->split_off_command(arguments);
  std::ranges::reverse(ours);
  try {
    state_->app.parse(ours);
  } catch (const CLI::CallForHelp&) {
    print(state_->app.help());
    throw HelpShown{};
  } catch (const CLI::ParseError& error) {
    throw PolicyError(cat(escape(error.what()), " (see `", state_->app.get_name(), " --help`)"));
  }
}

}  // namespace sandlock::cli
