#include "e2b/http/rpc.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "e2b/wire/envelope.hpp"
#include "e2b/wire/multipart.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::string_view kStreamType = "application/connect+json";
constexpr std::chrono::hours kTypingPatience{1};
constexpr std::int64_t kDefaultKeepalive = 90;
constexpr std::int64_t kLargestHeaderNumber = 9'999'999'999;  // Connect allows ten digits

void require_type(const Exchange& exchange, std::string_view type) {
  if (media_type(exchange.header("content-type")) != type) {
    throw Failure(Code::WrongMediaType, cat("this call takes ", type));
  }
  const std::string encoding = exchange.header("content-encoding");
  if (!encoding.empty() && encoding != "identity") {
    throw Failure(Code::Unimplemented, "compressed calls are not supported");
  }
}

void end_stream(Exchange& exchange, const Object& end) {
  if (!exchange.begun()) exchange.begin(200, kStreamType);
  exchange.finish(encode_envelope(Flag::End, end.str()));
}

// Zero means "none" to envd, as an absent header does.
std::optional<std::int64_t> header_number(const Exchange& exchange, const std::string& name) {
  const std::string text = exchange.header(name);
  if (text.empty()) return std::nullopt;
  const auto number = to_number<std::int64_t>(text);
  if (!number || *number < 0 || *number > kLargestHeaderNumber) {
    refuse(cat("the header ", name, " must be a whole number of at most ten digits"));
  }
  return *number == 0 ? std::nullopt : number;
}

}  // namespace

std::string read_unary(Exchange& exchange) {
  require_type(exchange, "application/json");
  return exchange.read_body(kMessageBytes);
}

void fail_call(Exchange& exchange, const Failure& failure) {
  // A stream's client makes sense of a 401 or a 502, but reads no message from a 400.
  if (failure.code() == Code::InvalidArgument &&
      media_type(exchange.header("content-type")) == kStreamType) {
    end_stream(exchange, Object().raw("error", failure.connect_json()));
  } else {
    exchange.respond(failure.http_status(), failure.connect_json());
  }
}

void serve_client_stream(Exchange& exchange, const std::function<void(const std::string&)>& take) {
  require_type(exchange, kStreamType);
  try {
    // A person may be typing, so the stream may be silent for long.
    EnvelopeReader reader(exchange.upload(kTypingPatience), kMessageBytes);
    while (const auto frame = reader.next()) {
      if (frame->flag != Flag::Message) refuse("a frame is compressed, or is no message");
      take(frame->payload);
    }
  } catch (const Hangup&) {
    throw;
  } catch (const std::exception&) {
    return end_stream(exchange, Object().raw("error", current_failure().connect_json()));
  }
  exchange.begin(200, kStreamType);
  exchange.write(encode_envelope(Flag::Message, "{}"));
  end_stream(exchange, {});
}

Stream::Stream(Exchange& exchange)
    : exchange_(exchange),
      timeout_(header_number(exchange, "connect-timeout-ms")),
      interval_(std::min(
          kDefaultKeepalive,
          header_number(exchange, "keepalive-ping-interval").value_or(kDefaultKeepalive))) {}

void Stream::serve(Exchange& exchange,
                   const std::function<void(Stream&, const std::string& request)>& body) {
  require_type(exchange, kStreamType);
  Object end;
  try {
    const std::string request =
        read_only_message(exchange.small_body(2 * kMessageBytes), kMessageBytes);
    Stream stream(exchange);
    body(stream, request);
  } catch (const Hangup&) {
    throw;
  } catch (const std::exception&) {
    end.raw("error", current_failure().connect_json());
  }
  end_stream(exchange, end);
}

void Stream::limit_to_timeout() {
  if (timeout_) deadline_ = Clock::now() + *timeout_;
}

void Stream::send(std::string_view json) {
  if (!exchange_.begun()) exchange_.begin(200, kStreamType);
  exchange_.write(encode_envelope(Flag::Message, json));
  last_sent_ = Clock::now();
}

void Stream::await(int fd, std::string_view keepalive) {
  std::array<pollfd, 2> fds{{exchange_.departure(), {fd, POLLIN, 0}}};
  for (;;) {
    const bool ready = wait_for(fds, std::min(deadline_, last_sent_ + interval_));
    if (fds[0].revents != 0) throw Hangup();
    if (Clock::now() >= deadline_) {
      throw Failure(Code::DeadlineExceeded, "the stream's timeout has passed");
    }
    if (ready) return;
    send(keepalive);
  }
}

}  // namespace sandlock::e2b
