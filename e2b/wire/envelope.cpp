#include "e2b/wire/envelope.hpp"

#include "base/text.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kHeadBytes = 5;

}  // namespace

std::string encode_envelope(Flag flag, std::string_view payload) {
  std::string frame;
  frame.reserve(kHeadBytes + payload.size());
  frame += static_cast<char>(flag);
  for (const unsigned shift : {24U, 16U, 8U, 0U}) {
    frame += static_cast<char>(payload.size() >> shift);
  }
  frame += payload;
  return frame;
}

// Grows with what arrives, so that a length alone allocates nothing.
std::string EnvelopeReader::take(size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    if (pending_.empty()) pending_ = source_();
    if (pending_.empty()) refuse("a frame is cut short");
    const std::string_view piece = pending_.substr(0, size - bytes.size());
    bytes += piece;
    pending_.remove_prefix(piece.size());
  }
  return bytes;
}

std::optional<Envelope> EnvelopeReader::next() {
  if (pending_.empty()) pending_ = source_();
  if (pending_.empty()) return std::nullopt;
  const std::string head = take(kHeadBytes);
  size_t size = 0;
  for (const char byte : head.substr(1)) size = size << 8U | static_cast<unsigned char>(byte);
  if (size > limit_) {
    throw Failure(Code::TooLarge, cat("a frame of ", size, " bytes is over the limit of ", limit_));
  }
  return Envelope{static_cast<Flag>(head[0]), take(size)};
}

std::string read_only_message(Source source, size_t limit) {
  EnvelopeReader reader(std::move(source), limit);
  auto frame = reader.next();
  if (frame && frame->flag == Flag::Compressed) {
    throw Failure(Code::Unimplemented, "compressed frames are not supported");
  }
  if (!frame || frame->flag != Flag::Message || reader.next()) {
    refuse("the request must be exactly one message frame");
  }
  return std::move(frame->payload);
}

}  // namespace sandlock::e2b
