// Parsing one command's arguments. CLI11 stays behind this, since it is slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::cli {

using Arguments = std::vector<std::string>;

// Thrown once --help has been printed.
struct HelpShown {};

class Parser {
 public:
  using Take = std::function<void(const std::string&)>;

  Parser(std::string_view command, std::string_view description);
  ~Parser();

  // The heading under which the following options are listed.
  void group(std::string_view heading);
  // `names` is like "-q,--quiet".
  void flag(std::string_view names, std::string_view help, bool& value);
  // `take` is called for each use, and may throw PolicyError.
  void option(std::string_view names, std::string_view value_name, std::string_view help,
              Take take);
  void positional(std::string_view name, std::string_view help, std::string& value);
  void positionals(std::string_view name, std::string_view help, Arguments& values);
  // Everything after "--", or from the first spare word on. It is never looked at or quoted.
  void command(Arguments& argv);

  // Throws PolicyError or HelpShown.
  void parse(const Arguments& arguments);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sandlock::cli
