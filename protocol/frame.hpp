// Frames of the control protocol; see sandlock-protocol(7).
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sandlock::protocol {

using Json = nlohmann::json;

inline constexpr int kVersion = 1;
inline constexpr std::uint32_t kMaxFrameBytes = 16U << 20U;

struct Frame {
  Json body;
  std::vector<Fd> fds;

  [[nodiscard]] std::string type() const { return body.at("type"); }
};

// For what we send and store, whose numbers are all whole. A discarded value if it is malformed.
// Throws SandboxError if it is too large.
Json parse_json(std::string_view text, size_t most_values = SIZE_MAX);

// The length and the JSON, with the version and the number of descriptors filled in.
std::string encode_frame(Json body, size_t fd_count);

// Collects bytes and descriptors, and cuts them into frames.
class FrameReader {
 public:
  enum class Fill : std::uint8_t { Data, Empty, Closed };

  // One read that never blocks.
  Fill fill(int socket);
  void feed(std::string_view bytes) { buffer_ += bytes; }
  // The next whole frame, if there is one. Throws SandboxError on a bad one.
  std::optional<Frame> next();
  // The size of the next frame, if all of it has arrived; else 0.
  [[nodiscard]] size_t next_size() const;
  // The bytes that no frame has taken.
  [[nodiscard]] const std::string& rest() const { return buffer_; }

 private:
  std::string buffer_;
  std::vector<Fd> fds_;
};

}  // namespace sandlock::protocol
