// Parsing one command's arguments. CLI11 stays behind this, since it is slow to compile.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::cli {

using Arguments = std::vector<std::string>;

struct OptionSpec {
  std::string names;       // like "-q,--quiet"; a positional's has no dash
  std::string value_name;  // empty for a flag
  std::string help;
  std::string group;

  [[nodiscard]] bool has_name(std::string_view name) const;
};

// What a command takes. Parsing, --help and completion all read this.
struct Syntax {
  std::string command;
  std::string description;
  std::vector<OptionSpec> options;
  std::vector<OptionSpec> positionals;
  bool last_repeats = false;
  bool takes_command = false;

  // Null if there is none.
  [[nodiscard]] const OptionSpec* find(std::string_view name) const;
};

// Thrown for --help, before the command has done anything.
struct HelpWanted {
  Syntax syntax;
};

class Parser {
 public:
  using Take = std::function<void(const std::string&)>;

  Parser(std::string_view command, std::string_view description);

  // The heading under which the following options are listed.
  void group(std::string_view heading) { group_ = heading; }
  // `names` is like "-q,--quiet".
  void flag(std::string_view names, std::string_view help, bool& value);
  // `take` is called for each use, in the order typed, and may throw PolicyError. Without a
  // `value_name` this is a flag: `take` gets "true", or what follows an '='.
  void option(std::string_view names, std::string_view value_name, std::string_view help,
              Take take);
  void positional(std::string_view name, std::string_view help, std::string& value);
  // One or more, or with `required` off, any number.
  void positionals(std::string_view name, std::string_view help, Arguments& values,
                   bool required = true);
  // Everything after "--", or from the first spare word on. It is never looked at or quoted.
  void command(Arguments& argv);

  // Throws PolicyError or HelpWanted.
  void parse(const Arguments& arguments);
  [[nodiscard]] bool offers(std::string_view name) const { return syntax_.find(name) != nullptr; }
  // After parsing.
  [[nodiscard]] bool was_typed(std::string_view name) const;

 private:
  [[noreturn]] void refuse(std::string_view message) const;
  bool meet_option(const std::string& name);
  bool meet_word(const std::string& word);
  Arguments split_off_command(const Arguments& arguments);
  void take_positionals(const Arguments& words) const;

  Syntax syntax_;
  std::string group_ = "Options";
  std::vector<Take> takes_;  // one for each option
  std::vector<Take> positional_takes_;
  size_t required_ = 0;
  std::vector<size_t> used_;  // the options that were typed
  Arguments* command_ = nullptr;
};

}  // namespace sandlock::cli
