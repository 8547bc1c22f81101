// Replacing values in what a server sends back.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/http/limits.hpp"

namespace sandlock::proxy {

// Both have one length, so that no Content-Length or frame has to change.
struct Disguise {
  std::string real;
  std::string shown;
};

void mask(std::string& text, std::span<const Disguise> disguises);

// For a body, in which a value may be split between pieces, or between frames.
class Masker {
 public:
  enum class Framing : std::uint8_t { None, WebSocket, Grpc };

  explicit Masker(std::vector<Disguise> disguises, Framing framing = Framing::None);

  // Each returns what can be passed on by now.
  std::string add(std::string_view piece);
  // For when the server has paused: keeps back only what may be the start of a value.
  std::string release_harmless();
  std::string finish();
  // When the server will count as having paused; nothing if no bytes wait for that.
  [[nodiscard]] std::optional<Clock::time_point> pauses_at() const;
  // A server that we hold up has not paused.
  void note_activity() { active_at_ = Clock::now(); }

 private:
  // Bytes of framing, and how much payload comes before them.
  struct Interlude {
    std::uint64_t position;
    std::string bytes;
  };

  void add_payload(std::string_view payload);
  [[nodiscard]] size_t frame_header_size() const;
  void begin_frame();
  void release(size_t size);

  std::vector<Disguise> disguises_;
  Framing framing_;
  size_t longest_ = 0;

  std::string held_;
  std::deque<Interlude> interludes_;
  std::uint64_t released_ = 0;  // of payload
  bool has_paused_ = false;
  Clock::time_point active_at_;
  std::string output_;

  std::string header_;  // of the next frame, so far
  std::uint64_t left_in_frame_ = 0;
  bool frame_ends_message_ = false;
};

}  // namespace sandlock::proxy
