#include "e2b/http/forward.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <thread>

#include "base/text.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kRelayBytes = 64U << 10U;
constexpr unsigned kSwitching = 101;
constexpr unsigned kFirstFinal = 200;
// These are about one connection, and not about the message.
constexpr auto kHopFields = std::to_array<std::string_view>(
    {"connection", "keep-alive", "proxy-connection", "upgrade", "expect", "alt-svc"});

[[noreturn]] void fail_to_forward(const char* why) {
  throw Failure(Code::Gone, cat("the server on that port of the sandbox ", why));
}

std::string ending_of_head(bool is_websocket) {
  return is_websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                      : "Connection: close\r\n\r\n";
}

std::string request_head(const Exchange& exchange, const Forwarding& how, bool is_websocket) {
  std::string head = cat(exchange.method(), ' ', exchange.target(), " HTTP/1.1\r\n");
  for (const auto& [name, value] : exchange.fields()) {
    if (how.replaced.contains(lower(name)) || std::ranges::count(kHopFields, lower(name)) > 0)
      continue;
    head += cat(name, ": ", value, "\r\n");
  }
  for (const auto& [name, value] : how.replaced) {
    if (!value.empty()) head += cat(name, ": ", value, "\r\n");
  }
  return head + ending_of_head(is_websocket);
}

// Sends to the sandbox on a thread of its own, since a server may answer while it still reads.
class Feeder {
 public:
  Feeder(const Exchange& exchange, int server, std::function<void()> feed)
      : client_(exchange.departure().fd), server_(server), thread_([this, feed = std::move(feed)] {
          try {
            feed();
          } catch (const std::exception&) {
            shutdown(server_, SHUT_RDWR);  // it must not take half a body for the whole
          }
          is_done_ = true;
        }) {}
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;
  ~Feeder() {
    shutdown(server_, SHUT_RDWR);
    if (!is_done_) shutdown(client_, SHUT_RD);
    thread_.join();
  }

 private:
  int client_;
  int server_;
  std::atomic<bool> is_done_ = false;
  std::thread thread_;
};

class Forwarder {
 public:
  Forwarder(Exchange& exchange, Fd server, const Forwarding& how)
      : exchange_(exchange), server_(std::move(server)), how_(how) {}

  void run() {
    const bool has_body = !exchange_.is_whole();
    const bool is_websocket = !has_body && lower(exchange_.header("upgrade")) == "websocket";
    await_connection();
    if (!write_all(server_.get(), request_head(exchange_, how_, is_websocket))) {
      fail_to_forward("does not take the request");
    }
    std::optional<Feeder> feeder;
    exchange_.invite_body();
    if (has_body) feeder.emplace(exchange_, server_.get(), [this] { send_body(); });
    const auto [status, head] = read_head(is_websocket);
    exchange_.begin_raw(static_cast<int>(status), head);
    if (status == kSwitching) {
      watches_client_ = false;  // what it has sent must still arrive
      feeder.emplace(exchange_, server_.get(), [this] { send_frames(); });
    }
    do {
      exchange_.write(std::exchange(received_, {}));
    } while (receive());
  }

 private:
  // A server that does not accept leaves it under way for minutes.
  void await_connection() const {
    std::array<pollfd, 3> fds{
        {{server_.get(), POLLOUT, 0}, {how_.gone, POLLIN, 0}, exchange_.departure()}};
    wait_for(fds, Clock::now() + kTransferPatience);
    if (fds[2].revents != 0) throw Hangup();
    if (fds[0].revents == 0) fail_to_forward("does not accept the connection");
  }

  void send_body() {
    const bool is_chunked = !exchange_.header("transfer-encoding").empty();
    const Source body = exchange_.upload();
    for (std::string_view piece = body(); !piece.empty(); piece = body()) {
      // A server that has stopped reading may still have answered.
      if (!write_all(server_.get(), is_chunked ? as_chunk(piece) : std::string(piece))) return;
    }
    if (is_chunked) write_all(server_.get(), "0\r\n\r\n");
  }

  void send_frames() {
    for (std::string piece = exchange_.read_raw(); !piece.empty(); piece = exchange_.read_raw()) {
      if (!write_all(server_.get(), piece)) return;
    }
    shutdown(server_.get(), SHUT_RDWR);
  }

  // False at the end.
  bool receive() {
    pollfd client = exchange_.departure();
    if (!watches_client_) client.events = 0;
    std::array<pollfd, 3> fds{{{server_.get(), POLLIN, 0}, {how_.gone, POLLIN, 0}, client}};
    for (;;) {
      wait_for(fds);
      if (fds[2].revents != 0) throw Hangup();
      if (fds[0].revents == 0) return false;
      std::array<char, kRelayBytes> buffer;
      const ssize_t size = recv(server_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (size < 0 && errno == EAGAIN) continue;
      if (size > 0) received_.append(buffer.data(), size);
      return size > 0;
    }
  }

  // The status, and the header as the client gets it.
  std::pair<unsigned, std::string> read_head(bool is_websocket) {
    namespace http = boost::beast::http;
    for (;;) {
      http::response_parser<http::empty_body> parser;
      parser.header_limit(kRelayBytes);
      parser.skip(true);
      while (!parser.is_header_done()) {
        boost::beast::error_code error = http::error::need_more;
        if (!received_.empty())
          received_.erase(0, parser.put(boost::asio::buffer(received_), error));
        if (error && error != http::error::need_more) fail_to_forward("does not answer in HTTP/1");
        if (error && !receive()) fail_to_forward("closed the connection with no answer");
      }
      const auto& response = parser.get();
      const unsigned status = response.result_int();
      if (status == kSwitching && !is_websocket) fail_to_forward("switched protocols unasked");
      if (status < kFirstFinal && status != kSwitching) continue;
      std::string head = cat("HTTP/1.1 ", status, ' ', std::string(response.reason()), "\r\n");
      for (const auto& field : response) {
        const std::string name(field.name_string());
        if (std::ranges::count(kHopFields, lower(name)) > 0) continue;
        head += cat(name, ": ", std::string(field.value()), "\r\n");
      }
      return {status, head + ending_of_head(status == kSwitching)};
    }
  }

  Exchange& exchange_;
  Fd server_;
  const Forwarding& how_;
  std::string received_;
  bool watches_client_ = true;
};

}  // namespace

void forward(Exchange& exchange, Fd server, const Forwarding& how) {
  Forwarder(exchange, std::move(server), how).run();
}

}  // namespace sandlock::e2b
