#include "proxy/secrets/masker.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "proxy/http/http1_reader.hpp"

namespace sandlock::proxy {
namespace {

constexpr size_t kOnePacket = 1024;
constexpr std::chrono::milliseconds kShortPause{20};
constexpr std::chrono::milliseconds kLongPause{1000};
constexpr size_t kGrpcHeaderSize = 5;
constexpr size_t kMostInterludes = 1U << 16U;

// RFC 6455, section 5.2.
constexpr unsigned kFinalBit = 0x80;
constexpr unsigned kExtensionBits = 0x70;
constexpr unsigned kControlBit = 0x08;
constexpr unsigned kTwoByteLength = 126;
constexpr unsigned kEightByteLength = 127;

unsigned byte_at(std::string_view bytes, size_t at) {
  return static_cast<unsigned char>(bytes[at]);
}

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8U | byte;
  return number;
}

}  // namespace

void mask(std::string& text, std::span<const Disguise> disguises) {
  char* const end = text.data() + text.size();
  for (const auto& [real, shown] : disguises) {
    for (char* at = text.data();; at += real.size()) {
      at = static_cast<char*>(memmem(at, end - at, real.data(), real.size()));
      if (at == nullptr) break;
      std::ranges::copy(shown, at);
    }
  }
}

Masker::Masker(std::vector<Disguise> disguises, Framing framing)
    : disguises_(std::move(disguises)), framing_(framing) {
  for (const Disguise& disguise : disguises_) longest_ = std::max(longest_, disguise.real.size());
}

void Masker::release(size_t size) {
  std::string_view going = std::string_view(held_).substr(0, size);
  for (; !interludes_.empty() && interludes_.front().position <= released_ + going.size();
       interludes_.pop_front()) {
    const size_t before = interludes_.front().position - released_;
    output_.append(going.substr(0, before)).append(interludes_.front().bytes);
    going.remove_prefix(before);
    released_ += before;
  }
  output_ += going;
  released_ += going.size();
  held_.erase(0, size);
}

// How much is kept back does not depend on how well it matches, or it would confirm a guess.
void Masker::add_payload(std::string_view payload) {
  held_ += payload;
  has_paused_ = false;
  note_activity();
  mask(held_, disguises_);
  const size_t reach = std::min(held_.size(), longest_ - 1);
  const std::string_view tail = std::string_view(held_).substr(held_.size() - reach);
  release(held_.size() - reach + (tail.rfind('\n') + 1));  // no value holds a newline
}

// As far as `header_` tells yet. All of a control frame counts as header.
size_t Masker::frame_header_size() const {
  if (framing_ == Framing::Grpc) return kGrpcHeaderSize;
  if (header_.size() < 2) return 2;
  const unsigned length = byte_at(header_, 1);
  const bool is_control = (byte_at(header_, 0) & kControlBit) != 0;
  if ((byte_at(header_, 0) & kExtensionBits) != 0 ||
      length > (is_control ? kTwoByteLength - 1 : kEightByteLength)) {
    throw Malformed{.why = "a WebSocket frame is masked, compressed or too long"};
  }
  if (is_control) return 2 + length;
  if (length == kEightByteLength) return 2 + 8;
  return length == kTwoByteLength ? 2 + 2 : 2;
}

void Masker::begin_frame() {
  std::string header = std::exchange(header_, {});
  if (framing_ == Framing::Grpc) {
    if (header.front() != 0) throw Malformed{.why = "a gRPC message is compressed"};
    left_in_frame_ = big_endian(header);
    frame_ends_message_ = true;
  } else if ((byte_at(header, 0) & kControlBit) != 0) {
    mask(header, disguises_);
    frame_ends_message_ = false;
  } else {
    left_in_frame_ = big_endian(std::string_view(header).substr(header.size() == 2 ? 1 : 2));
    frame_ends_message_ = (byte_at(header, 0) & kFinalBit) != 0;
  }
  if (interludes_.size() == kMostInterludes) throw Malformed{.why = "too many frames are empty"};
  interludes_.push_back({released_ + held_.size(), std::move(header)});
  release(0);
}

std::string Masker::add(std::string_view piece) {
  if (disguises_.empty() || piece.empty()) return std::string(piece);
  if (framing_ == Framing::None) add_payload(std::exchange(piece, {}));
  while (!piece.empty()) {
    if (left_in_frame_ > 0) {
      const std::string_view payload = piece.substr(0, left_in_frame_);
      piece.remove_prefix(payload.size());
      left_in_frame_ -= payload.size();
      add_payload(payload);
    } else {
      header_ += piece.front();
      piece.remove_prefix(1);
      if (header_.size() < frame_header_size()) continue;
      begin_frame();
    }
    if (left_in_frame_ == 0 && frame_ends_message_) release(held_.size());
  }
  return std::exchange(output_, {});
}

// What is released then does confirm a guess, so the pause must be the server's own. The network
// breaks up any longer body, at places that a client can foresee.
std::optional<Clock::time_point> Masker::pauses_at() const {
  if (held_.empty() || has_paused_) return std::nullopt;
  return active_at_ + (released_ < kOnePacket ? kShortPause : kLongPause);
}

std::string Masker::release_harmless() {
  const auto may_start_value = [&](size_t at) {
    return std::ranges::any_of(disguises_, [&](const Disguise& disguise) {
      return disguise.real.starts_with(std::string_view(held_).substr(at));
    });
  };
  size_t harmless = 0;
  while (harmless < held_.size() && !may_start_value(harmless)) ++harmless;
  release(harmless);
  has_paused_ = true;
  return std::exchange(output_, {});
}

std::string Masker::finish() {
  release(held_.size());
  return std::exchange(output_, {});
}

}  // namespace sandlock::proxy
