#include "protocol/connection.hpp"

#include <poll.h>

#include <algorithm>
#include <climits>

#include "base/error.hpp"

namespace sandlock::protocol {

std::string Connection::register_request(const Request& request, size_t fd_count) {
  std::string bytes = encode_request(request, next_id(), fd_count);
  const std::scoped_lock lock(mutex_);
  unanswered_.push_back(++sent_);
  return bytes;
}

void Connection::send(const Request& request, std::span<const int> fds) {
  const std::string bytes = register_request(request, fds.size());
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

void Connection::send_if_ready(const Request& request, std::span<const int> fds) {
  pollfd room{fd(), POLLOUT, 0};
  if (poll(&room, 1, 0) > 0 && room.revents == POLLOUT) {
    send_with_fds(fd(), register_request(request, fds.size()), fds);
  }
}

RequestId Connection::request_answered_by(const Frame& frame) {
  const std::scoped_lock lock(mutex_);
  if (is_event(frame) || unanswered_.empty()) return std::nullopt;
  // The first release repeats no id, and answers in order.
  const std::uint64_t id = id_of(frame).value_or(unanswered_.front());
  std::erase(unanswered_, id);
  return id;
}

std::optional<Message> Connection::try_receive() {
  for (;;) {
    if (auto frame = reader_.next()) {
      return Message{decode_reply(*frame), request_answered_by(*frame), std::move(frame->fds)};
    }
    const FrameReader::Fill state = reader_.fill(fd());
    if (state == FrameReader::Fill::Empty) return std::nullopt;
    if (state == FrameReader::Fill::Closed) throw SandboxError("the sandbox's supervisor is gone");
  }
}

std::optional<Message> Connection::receive_for(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (;;) {
    if (auto message = try_receive()) return message;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return std::nullopt;
    pollfd input{fd(), POLLIN, 0};
    poll(&input, 1, static_cast<int>(std::min<std::int64_t>(left.count(), INT_MAX)));
  }
}

Message Connection::receive() {
  for (;;) {
    if (auto message = receive_for(std::chrono::hours(24))) return std::move(*message);
  }
}

Message Connection::request(const Request& request, std::span<const int> fds) {
  const std::uint64_t id = next_id();
  send(request, fds);
  for (;;) {
    if (Message message = receive(); message.answers == id) return message;
  }
}

}  // namespace sandlock::protocol
