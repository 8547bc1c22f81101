#include "supervisor/control/peer.hpp"

#include <poll.h>

#include <cerrno>
#include <utility>

#include "sandlock/error.hpp"

namespace sandlock::supervisor {
namespace {

constexpr size_t kMostBuffered = size_t{2} * protocol::kMaxFrameBytes;
constexpr size_t kMostWaiting = 64U << 10U;
// Up to here, even the worst frame takes only milliseconds.
constexpr size_t kLargeFrame = 16U << 10U;

}  // namespace

Peer::Peer(Loop& loop, Worker& worker, Fd socket, protocol::FrameReader reader,
           Callback on_activity)
    : worker_(worker),
      socket_(loop, std::move(socket)),
      reader_(std::move(reader)),
      on_activity_(std::make_shared<Callback>(std::move(on_activity))) {
  listen();
}

void Peer::listen() {
  socket_.on_readable([this] {
    fill();
    Callback{*on_activity_}();  // a copy, since it may destroy us
  });
}

void Peer::fill() {
  try {
    if (reader_.fill(socket_.fd()) == protocol::FrameReader::Fill::Closed) {
      at_end_ = true;
      socket_.on_readable(nullptr);
      pollfd state{socket_.fd(), 0, 0};
      if (poll(&state, 1, 0) != 0) hang_up();
    }
  } catch (const Error& error) {
    fail(protocol::reply::Error::from(error));
  }
}

void Peer::Decoding::run() {
  try {
    const bool large = reader.next_size() > kLargeFrame;
    std::optional<protocol::Frame> frame = reader.next();
    if (!frame) return;
    request = {.id = protocol::id_of(*frame), .fds = std::move(frame->fds), .large = large};
    request->body = protocol::decode_request(*frame);
  } catch (const std::exception& error) {
    if (request) {
      request->body = protocol::reply::Error::from(error);
    } else {
      malformed = protocol::reply::Error::from(error);
    }
  }
}

std::optional<Incoming> Peer::receive() {
  if (!decoding_) {
    if (reader_.rest().empty()) return std::nullopt;
    const bool large = reader_.next_size() > kLargeFrame;
    decoding_ = std::make_shared<Decoding>(Decoding{std::exchange(reader_, {})});
    if (large) {
      if (socket_) socket_.on_readable(nullptr);
      worker_.run([decoding = decoding_] { decoding->run(); },
                  [this, alive = std::weak_ptr(on_activity_)] {
                    if (alive.expired()) return;
                    decoding_->done = true;
                    Callback{*on_activity_}();
                  });
      return std::nullopt;
    }
    decoding_->run();
  } else if (!decoding_->done) {
    return std::nullopt;
  } else if (socket_ && !at_end_) {
    listen();
  }
  const auto decoded = std::exchange(decoding_, nullptr);
  if (decoded->malformed) {
    fail(*decoded->malformed);
  } else {
    reader_ = std::move(decoded->reader);
  }
  return std::move(decoded->request);
}

void Peer::send(protocol::Encoded frame) {
  if (closed()) return;
  const bool waiting = !drained();
  unread_ += frame.bytes.size();
  outbox_.push_back(std::move(frame));
  if (unread_ > kMostBuffered) {
    hang_up();
  } else if (!waiting) {
    flush();
  }
}

void Peer::fail(const protocol::reply::Error& error) {
  send(protocol::encode_reply(error, std::nullopt));
  hang_up();
}

void Peer::flush() {
  while (!outbox_.empty()) {
    protocol::Encoded& next = outbox_.front();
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
    Callback{*on_activity_}();
  });
}

void Peer::limit_backlog() {
  if (reader_.rest().size() <= kMostWaiting) return;
  reader_ = {};
  hang_up();
}

void Peer::hang_up() {
  socket_.release();
  outbox_.clear();
}

}  // namespace sandlock::supervisor
