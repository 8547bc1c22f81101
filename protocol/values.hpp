// The JSON form of the values that frames and stored files hold. Readers throw on anything that
// does not fit.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::protocol {

using Json = nlohmann::json;

// Any bytes: a string if they are UTF-8, else {"hex": "..."}.
Json write_bytes(std::string_view bytes);
std::string read_bytes(const Json& json);
Json write_byte_list(std::span<const std::string> list);
std::vector<std::string> read_byte_list(const Json& json);

// Options that are unset or off are left out, unless `complete`.
Json write_policy(const Policy& policy, bool complete = false);
Policy read_policy(const Json& json);

Json write_denials(std::span<const Denial> denials);
std::vector<Denial> read_denials(const Json& json);
Json write_outcome(const Outcome& outcome);
Outcome read_outcome(const Json& json);

// For people and scripts: ASCII only, and bytes that are not UTF-8 become strings with U+FFFD.
std::string display(Json json, int indent = -1);

}  // namespace sandlock::protocol
