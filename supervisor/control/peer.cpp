#include "supervisor/control/peer.hpp"

#include <poll.h>

#include "protocol/connection.hpp"
#include "sandlock/error.hpp"

namespace sandlock::supervisor {
namespace {

constexpr size_t kMostBuffered = size_t{2} * protocol::kMaxFrameBytes;
constexpr size_t kMostWaiting = 64U << 10U;

}  // namespace

Peer::Peer(Loop& loop, Fd socket, protocol::FrameReader reader, Callback on_activity)
    : socket_(loop, std::move(socket)),
      reader_(std::move(reader)),
      on_activity_(std::move(on_activity)) {
  socket_.on_readable([this] {
    fill();
    Callback{on_activity_}();  // a copy, since it may destroy us
  });
}

void Peer::fill() {
  try {
    if (reader_.fill(socket_.fd()) == protocol::FrameReader::Fill::Closed) {
      finished_ = true;
      socket_.on_readable(nullptr);
      pollfd state{socket_.fd(), 0, 0};
      if (poll(&state, 1, 0) != 0) hang_up();
    }
  } catch (const Error& error) {
    send({protocol::error_body(error)});
    hang_up();
  }
}

std::optional<protocol::Frame> Peer::receive() {
  try {
    return reader_.next();
  } catch (const Error& error) {
    reader_ = {};
    send({protocol::error_body(error)});
    hang_up();
    return std::nullopt;
  }
}

void Peer::send(protocol::Frame frame) {
  if (closed()) return;
  const bool waiting = !drained();
  std::string bytes;
  try {
    bytes = protocol::encode_frame(std::move(frame.body), frame.fds.size());
  } catch (const Error& error) {
    frame.fds.clear();
    bytes = protocol::encode_frame(protocol::error_body(error), 0);
  }
  unread_ += bytes.size();
  outbox_.push_back({std::move(bytes), std::move(frame.fds)});
  if (unread_ > kMostBuffered) {
    hang_up();
  } else if (!waiting) {
    flush();
  }
}

void Peer::flush() {
  while (!outbox_.empty()) {
    Outgoing& next = outbox_.front();
    std::vector<int> fds;
    fds.reserve(next.fds.size());
    for (const Fd& fd : next.fds) fds.push_back(fd.get());
    const ssize_t sent = send_with_fds(socket_.fd(), next.bytes, fds);
    if (sent < 0 && errno == EAGAIN) break;
    if (sent < 0) {
      hang_up();
      return;
    }
    unread_ -= sent;
    next.fds.clear();
    if (next.bytes.erase(0, sent).empty()) outbox_.pop_front();
  }
  socket_.on_writable(drained() ? Callback() : [this] {
    flush();
    Callback{on_activity_}();
  });
}

void Peer::limit_backlog() {
  if (reader_.rest().size() <= kMostWaiting) return;
  reader_ = {};
  hang_up();
}

void Peer::hang_up() {
  finished_ = true;
  socket_.release();
  outbox_.clear();
}

}  // namespace sandlock::supervisor
