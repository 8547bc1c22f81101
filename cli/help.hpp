// The text of --help, for stdout.
#pragma once

#include <string>
#include <string_view>

#include "cli/parser.hpp"

namespace sandlock::cli {

// Lists the sub-commands whose names start with `prefix`.
std::string overview(std::string_view prefix = {});
std::string command_help(const Syntax& syntax, std::string_view examples);

}  // namespace sandlock::cli
