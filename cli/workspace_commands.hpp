// What `list` and `check` say about workspaces and namespaces.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

namespace sandlock::cli {

// An array with the fields of `list --json`, and the state "kept".
nlohmann::json kept_workspaces();
// Why this host refuses the options that need namespaces, with the cure; nothing if it does not.
std::optional<std::string> namespace_refusal();

}  // namespace sandlock::cli
