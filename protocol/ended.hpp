// What a started sandbox leaves for `wait`, `logs` and `events`.
#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "protocol/places.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::protocol {

struct EndedRecord {
  Outcome outcome;
  std::string log;
  std::string events;  // the last few lines
};

struct EndedFile {
  std::string name;
  std::string path;
  std::timespec written{};
  std::uint64_t bytes = 0;
};

// Writing one makes room: the oldest records lose their logs, and only past that go themselves.
// The file is one frame, {"type": "ended", "outcome": ..., "events": ...}, and then the log's
// bytes.
bool write_ended(const RuntimeFolder& folder, std::string_view name, const EndedRecord& record);
std::optional<EndedRecord> read_ended(std::string_view name);
// Newest first in each runtime folder.
std::vector<EndedFile> list_ended();
// False if there was none.
bool forget_ended(std::string_view name);

}  // namespace sandlock::protocol
