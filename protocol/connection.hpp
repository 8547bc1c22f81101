// A client's end of a control connection.
#pragma once

#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <span>

#include "protocol/codec.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {

// A reply or an event.
struct Message {
  Reply body;
  RequestId answers;  // unset for an event
  std::vector<Fd> fds;

  // Null if it is of another type.
  template <class Type>
  [[nodiscard]] const Type* get() const {
    return std::get_if<Type>(&body);
  }
  void throw_if_error() const {
    if (const auto* error = get<reply::Error>()) error->raise();
  }
  // Throws an error that it holds, or one if it is of another type.
  template <class Type>
  [[nodiscard]] const Type& expect() const {
    throw_if_error();
    if (const Type* typed = get<Type>()) return *typed;
    throw SandboxError("the supervisor's answer does not fit the request");
  }
};

// Failures throw SandboxError. One thread may send while another receives.
class Connection {
 public:
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}

  // For poll. Call try_receive first: a whole frame may be buffered already.
  [[nodiscard]] int fd() const { return socket_.get(); }

  // The id that the next request will have.
  [[nodiscard]] std::uint64_t next_id() const { return sent_ + 1; }
  void send(const Request& request, std::span<const int> fds = {});
  // For a short request that is lost with no harm. It never waits for a stuck supervisor.
  void send_if_ready(const Request& request, std::span<const int> fds = {});

  // Never blocks. Throws once the supervisor has hung up and every frame has been taken.
  std::optional<Message> try_receive();
  // Nothing if `timeout` passes first.
  std::optional<Message> receive_for(std::chrono::milliseconds timeout);
  Message receive();
  // Sends, and waits for that request's reply. What comes before it is dropped.
  Message request(const Request& request, std::span<const int> fds = {});

 private:
  std::string register_request(const Request& request, size_t fd_count);
  RequestId request_answered_by(const Frame& frame);

  Fd socket_;
  FrameReader reader_;
  std::uint64_t sent_ = 0;
  std::mutex mutex_;
  std::deque<std::uint64_t> unanswered_;
};

}  // namespace sandlock::protocol
