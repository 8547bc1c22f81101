// Reaching a sandbox by its name.
#pragma once

#include <optional>
#include <string>

#include "cli/parser.hpp"
#include "protocol/connection.hpp"
#include "protocol/ended.hpp"

namespace sandlock::cli {

// For a command whose one positional is NAME.
std::string parse_name(Parser& parser, const Arguments& arguments);

// Throws a refusal.
protocol::Message ask(const std::string& name, const protocol::Request& request);
// Sends `request` and returns its first reply, or nothing if the sandbox is gone or just going.
std::optional<protocol::Message> ask_if_live(std::optional<protocol::Connection>& connection,
                                             const std::string& name,
                                             const protocol::Request& request);
// Throws if there is none.
protocol::EndedRecord ended_record(const std::string& name);

}  // namespace sandlock::cli
