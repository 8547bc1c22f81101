// What a started sandbox leaves for `wait` and `logs`.
#pragma once

#include <optional>
#include <string>

#include "protocol/places.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::protocol {

struct EndedRecord {
  Outcome outcome;
  std::string log;
};

// The file is one frame, {"type": "ended", "outcome": ...}, and then the log's bytes.
bool write_ended(const RuntimeFolder& folder, std::string_view name, const EndedRecord& record);
std::optional<EndedRecord> read_ended(std::string_view name);
// False if there was none.
bool forget_ended(std::string_view name);

}  // namespace sandlock::protocol
