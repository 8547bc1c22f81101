// Connect's stream frames: a flag byte, a 32-bit big-endian length, and the payload.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "e2b/wire/source.hpp"

namespace sandlock::e2b {

enum class Flag : std::uint8_t {
  Message = 0,
  Compressed = 1,
  End = 2,
  Failed = 4,  // from the file helper only: a Code, then the message
};

struct Envelope {
  Flag flag = Flag::Message;
  std::string payload;
};

std::string encode_envelope(Flag flag, std::string_view payload);

class EnvelopeReader {
 public:
  EnvelopeReader(Source source, size_t limit) : source_(std::move(source)), limit_(limit) {}

  // Nothing at a clean end. Throws a Failure if a frame is cut short or passes the limit.
  std::optional<Envelope> next();
  // Whether some of the next frame has been taken from the source already.
  [[nodiscard]] bool has_buffered() const { return !pending_.empty(); }

 private:
  std::string take(size_t size);

  Source source_;
  size_t limit_;
  std::string_view pending_;
};

// The one message that opens a server-streaming call.
std::string read_only_message(Source source, size_t limit);

}  // namespace sandlock::e2b
