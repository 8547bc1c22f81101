// A client's end of a control connection.
#pragma once

#include <chrono>
#include <span>

#include "protocol/frame.hpp"

namespace sandlock::protocol {

// Failures throw SandboxError. One thread may send while another receives.
class Connection {
 public:
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}

  // For poll. Call try_receive first: a whole frame may be buffered already.
  [[nodiscard]] int fd() const { return socket_.get(); }

  void send(Json body, std::span<const int> fds = {});
  // Never blocks. Throws once the supervisor has hung up and every frame has been taken.
  std::optional<Frame> try_receive();
  // Nothing if `timeout` passes first.
  std::optional<Frame> receive_for(std::chrono::milliseconds timeout);
  Frame receive();
  // Sends, and returns the next frame. An `error` frame is thrown.
  Frame request(Json body, std::span<const int> fds = {});

 private:
  Fd socket_;
  FrameReader reader_;
};

// Throws an `error` frame as PolicyError or SandboxError, and lets any other pass.
void throw_if_error(const Frame& frame);
Json error_body(const std::exception& error);

}  // namespace sandlock::protocol
