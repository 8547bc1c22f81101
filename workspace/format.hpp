// The stored form of a workspace. Readers throw SandboxError on another version or on damage.
#pragma once

#include "workspace/plan.hpp"

namespace sandlock::workspace {

// The name of every layer starts so, and nothing else is ever removed on a record's word.
inline constexpr std::string_view kLayerPrefix = "sandlock-layer-";

std::string encode_record(const Record& record);
Record decode_record(std::string_view text);
std::string encode_plan(const Plan& plan);
Plan decode_plan(std::string_view text);

}  // namespace sandlock::workspace
