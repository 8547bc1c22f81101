// The sub-commands, for dispatch, --help and completion.
#pragma once

#include <span>
#include <string_view>

#include "cli/parser.hpp"

namespace sandlock::cli {

struct Subcommand {
  std::string_view name;  // one word, or two
  int (*run)(const Arguments&);
  std::string_view group;  // empty if it is not listed
  std::string_view summary;
  std::string_view examples;  // one a line, each without "sandlock "
  std::string_view alias;
};

std::span<const Subcommand> subcommands();
// Takes the sub-command's words off the front. Null if they name none.
const Subcommand* take_subcommand(Arguments& arguments);

}  // namespace sandlock::cli
