// The file helper's socket to the server. A call is a JSON message; its answer is any number of
// messages, and then an End or a Failed frame.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "e2b/wire/envelope.hpp"

namespace sandlock::e2b {

// The most that one frame from the helper holds.
inline constexpr size_t kHelperPiece = 128U << 10U;

class Channel {
 public:
  Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() = default;

  // Nothing once the server has hung up.
  std::optional<Envelope> receive() { return reader_.next(); }
  // A long message is sent as several.
  static void send(std::string_view message);
  static void end();
  // Reports the exception in flight.
  static void fail() noexcept;

 private:
  std::array<char, kHelperPiece> buffer_;
  EnvelopeReader reader_;
};

}  // namespace sandlock::e2b
