#include "protocol/connection.hpp"

#include <poll.h>

#include <algorithm>
#include <climits>

#include "base/error.hpp"

namespace sandlock::protocol {

void Connection::send(Json body, std::span<const int> fds) {
  const std::string bytes = encode_frame(std::move(body), fds.size());
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t sent = send_with_fds(fd(), rest, fds);
    if (sent < 0 && errno == EAGAIN) {
      pollfd room{fd(), POLLOUT, 0};
      poll(&room, 1, -1);
      continue;
    }
    rest.remove_prefix(check(sent, "reach the sandbox's supervisor"));
    fds = {};
  }
}

std::optional<Frame> Connection::try_receive() {
  for (;;) {
    if (auto frame = reader_.next()) return frame;
    const FrameReader::Fill state = reader_.fill(fd());
    if (state == FrameReader::Fill::Empty) return std::nullopt;
    if (state == FrameReader::Fill::Closed) throw SandboxError("the sandbox's supervisor is gone");
  }
}

std::optional<Frame> Connection::receive_for(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (;;) {
    if (auto frame = try_receive()) return frame;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return std::nullopt;
    pollfd input{fd(), POLLIN, 0};
    poll(&input, 1, static_cast<int>(std::min<std::int64_t>(left.count(), INT_MAX)));
  }
}

Frame Connection::receive() {
  for (;;) {
    if (auto frame = receive_for(std::chrono::hours(24))) return std::move(*frame);
  }
}

Frame Connection::request(Json body, std::span<const int> fds) {
  send(std::move(body), fds);
  Frame reply = receive();
  throw_if_error(reply);
  return reply;
}

void throw_if_error(const Frame& frame) {
  if (frame.type() != "error") return;
  const std::string message = frame.body.value("message", "unknown error");
  if (frame.body.value("kind", "") == "policy") throw PolicyError(message);
  throw SandboxError(message);
}

Json error_body(const std::exception& error) {
  // The JSON library's own messages can quote the frame, and so a command's arguments.
  const bool malformed = dynamic_cast<const Json::exception*>(&error) != nullptr;
  return {{"type", "error"},
          {"kind", dynamic_cast<const PolicyError*>(&error) != nullptr ? "policy" : "sandbox"},
          {"message", malformed ? "a field is missing or has the wrong type" : error.what()}};
}

}  // namespace sandlock::protocol
