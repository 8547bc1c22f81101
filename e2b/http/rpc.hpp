// Connect calls with the JSON codec, on top of an Exchange.
#pragma once

#include <functional>
#include <optional>

#include "e2b/http/exchange.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {

inline constexpr size_t kMessageBytes = 16U << 20U;

// The request of a unary call.
std::string read_unary(Exchange& exchange);

// Answers a call that has failed before its method was reached.
void fail_call(Exchange& exchange, const Failure& failure);

// A call that takes a stream of messages, and answers with an empty one. What `take` throws is sent
// in the end frame.
void serve_client_stream(Exchange& exchange, const std::function<void(const std::string&)>& take);

// A call that answers with a stream of messages.
class Stream {
 public:
  // Reads the request and runs `body`. What that throws is sent in the end frame.
  static void serve(Exchange& exchange,
                    const std::function<void(Stream&, const std::string& request)>& body);

  // From Connect-Timeout-Ms.
  [[nodiscard]] std::optional<std::chrono::milliseconds> timeout() const { return timeout_; }
  // Makes `await` throw once the timeout has passed.
  void limit_to_timeout();

  void send(std::string_view json);
  // Returns when `fd` is readable, and sends `keepalive` whenever the stream has been silent for
  // the client's interval. Throws Hangup if the client has left.
  void await(int fd, std::string_view keepalive);
  [[nodiscard]] Exchange& exchange() const { return exchange_; }

 private:
  explicit Stream(Exchange& exchange);

  Exchange& exchange_;
  std::optional<std::chrono::milliseconds> timeout_;
  std::chrono::seconds interval_;
  Deadline deadline_ = kNever;
  Deadline last_sent_ = Clock::now();
};

}  // namespace sandlock::e2b
