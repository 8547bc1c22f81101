#include "protocol/frame.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/json_shape.hpp"
#include "base/text.hpp"

namespace sandlock::protocol {
namespace {

constexpr size_t kHeaderBytes = sizeof(std::uint32_t);
constexpr size_t kMostValues = 1'000'000;

void check_length(size_t length) {
  if (length > kMaxFrameBytes) {
    throw SandboxError(cat("a frame of ", length, " bytes is over the limit of ", kMaxFrameBytes));
  }
}

size_t announced_length(std::string_view frame) {
  std::uint32_t length = 0;
  std::memcpy(&length, frame.data(), kHeaderBytes);
  return ntohl(length);
}

// The library would cast one to an integer on request, whatever its size.
void quote_fractions(Json& json) {
  if (json.is_number_float()) json = json.dump();
  if (json.is_structured()) std::for_each(json.begin(), json.end(), quote_fractions);
}

Json parse_body(std::string_view text) {
  Json body = parse_json(text, kMostValues);
  if (!body.is_object()) throw SandboxError("a frame is not a JSON object");
  if (body["v"] != kVersion) {
    throw SandboxError(cat("a frame is not of protocol version ", kVersion,
                           "; use one release of sandlock on both sides"));
  }
  if (!body["type"].is_string()) throw SandboxError("a frame has no type");
  return body;
}

}  // namespace

Json parse_json(std::string_view text, size_t most_values) {
  if (const auto excess = json_excess(text, most_values); !excess.empty()) {
    throw SandboxError("the JSON " + excess);
  }
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  quote_fractions(json);
  return json;
}

std::string encode_frame(Json body, size_t fd_count) {
  body["v"] = kVersion;
  if (fd_count > 0) body["fds"] = fd_count;
  const std::string text = body.dump(-1, ' ', false, Json::error_handler_t::replace);
  check_length(text.size());
  const std::uint32_t length = htonl(static_cast<std::uint32_t>(text.size()));
  return std::string(reinterpret_cast<const char*>(&length), kHeaderBytes) + text;
}

FrameReader::Fill FrameReader::fill(int socket) {
  std::array<char, 16384> chunk;
  const ssize_t size = receive_with_fds(socket, chunk, fds_, MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return Fill::Empty;
  if (size < 0 && errno == EMFILE) fail("receive descriptors");
  if (size <= 0) return Fill::Closed;
  if (fds_.size() > 2 * kMaxPassedFds) throw SandboxError("too many descriptors were sent");
  feed({chunk.data(), static_cast<size_t>(size)});
  return Fill::Data;
}

size_t FrameReader::next_size() const {
  if (buffer_.size() < kHeaderBytes) return 0;
  const size_t size = kHeaderBytes + announced_length(buffer_);
  return buffer_.size() < size ? 0 : size;
}

std::optional<Frame> FrameReader::next() {
  if (buffer_.size() < kHeaderBytes) return std::nullopt;
  const size_t length = announced_length(buffer_);
  check_length(length);
  if (buffer_.size() - kHeaderBytes < length) return std::nullopt;

  Frame frame{parse_body(std::string_view(buffer_).substr(kHeaderBytes, length)), {}};
  buffer_.erase(0, kHeaderBytes + length);
  if (buffer_.empty()) buffer_.shrink_to_fit();
  if (const auto count = frame.body.find("fds"); count != frame.body.end()) {
    if (!count->is_number_unsigned() || count->get<std::uint64_t>() > fds_.size()) {
      throw SandboxError("a frame came without its descriptors");
    }
    const auto end = fds_.begin() + count->get<int>();
    frame.fds.assign(std::make_move_iterator(fds_.begin()), std::make_move_iterator(end));
    fds_.erase(fds_.begin(), end);
  }
  return frame;
}

}  // namespace sandlock::protocol
