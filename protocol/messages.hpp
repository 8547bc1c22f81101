// The JSON form of what travels in frames. Readers throw on anything that does not fit.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "protocol/spawn_request.hpp"
#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::protocol {

using Json = nlohmann::json;
struct Frame;

// Any bytes: a string if they are UTF-8, else {"hex": "..."}.
Json write_bytes(std::string_view bytes);
std::string read_bytes(const Json& json);
Json write_byte_list(std::span<const std::string> list);
std::vector<std::string> read_byte_list(const Json& json);

// Options that are unset or off are left out, unless `complete`.
Json write_policy(const Policy& policy, bool complete = false);
Policy read_policy(const Json& json);

Json write_denials(std::span<const Denial> denials);
Json write_outcome(const Outcome& outcome);
Outcome read_outcome(const Json& json);
// As a frame's `outcome`. A long list of changes goes into a memory file, attached last, so that
// the frame stays within its limit and within a socket's buffer.
void put_outcome(Frame& frame, const Outcome& outcome);
Outcome get_outcome(const Frame& frame);

WindowSize read_window_size(const Json& json);
// The whole frame body.
Json write_spawn(const SpawnRequest& request);
SpawnRequest read_spawn(const Json& json);

// For people and scripts: ASCII only, and bytes that are not UTF-8 become strings with U+FFFD.
std::string display(Json json, int indent = -1);

}  // namespace sandlock::protocol
