#include "proxy/relay/http1.hpp"

#include <array>
#include <charconv>

#include "proxy/http/http1_reader.hpp"

namespace sandlock::proxy {
namespace {

// For a ruling. Only a person takes longer.
constexpr auto kLongWait = std::chrono::seconds(1);
constexpr unsigned kSwitching = 101;
constexpr std::string_view kLastChunk = "0\r\n\r\n";

void put_body(Link& to, std::string_view payload, bool is_chunked) {
  if (payload.empty()) return;
  if (is_chunked) {
    std::array<char, 16> digits{};
    const char* end = std::to_chars(digits.begin(), digits.end(), payload.size(), 16).ptr;
    to.output.append(digits.data(), end - digits.data()).append("\r\n");
  }
  to.output.append(payload).append(is_chunked ? "\r\n" : "");
}

// False if the server has paused. One that we hold up has not.
bool exchange_until_pause(Session& session, Masker& masker) {
  if (session.client.output.empty()) return session.exchange(masker.pauses_at());
  session.exchange();
  masker.note_activity();
  return true;
}

// One request and its response. Whatever follows the request waits in the client's buffer.
class Http1Exchange {
 public:
  enum class End : std::uint8_t { Next, Close, Abort, WebSocket, Tunnel };

  explicit Http1Exchange(Session& session) : session_(session) {}

  End run() {
    if (!await_request()) return End::Close;
    try {
      return relay();
    } catch (const Malformed& malformed) {
      if (masker_) return End::Abort;  // the response has begun
      reply(is_request_broken_
                ? LocalReply{malformed.status, "the request is malformed: " + malformed.why}
                : session_.bad_gateway("its response is refused: " + malformed.why));
      return End::Close;
    }
  }

  [[nodiscard]] Tunnel tunnel() const { return {query_.host, query_.port, ruling_.inspects}; }
  [[nodiscard]] const Exposure& exposure() const { return exposure_; }

 private:
  void reply(const LocalReply& local) {
    Head head = local.head();
    head.set("Connection", "close");
    client_.output += head.as_http1();
    if (request_.head().method != "HEAD") client_.output += local.body();
  }

  bool read_request_head() {
    std::optional<Clock::time_point> deadline;
    while (!request_.read_head(client_.input)) {
      // A server that speaks unasked is about to close.
      const bool has_server_left = server_.has_ended() || !server_.input.empty();
      if (client_.has_ended() || session_.has_been_silent()) return false;
      if (client_.input.empty() && has_server_left) return false;
      if (!deadline && !client_.input.empty()) deadline = Clock::now() + kPatience;
      if (deadline && Clock::now() >= *deadline) throw Malformed{kTooSlow, "its head is too slow"};
      session_.exchange(deadline);
    }
    return true;
  }

  // False if there is none to send.
  bool await_request() {
    std::optional<unsigned> status;
    try {
      if (!read_request_head()) return false;
      query_ = session_.ask(0, request_.head());
    } catch (const Malformed& malformed) {
      status = malformed.status;
      session_.ask_about_fault(malformed.why);
    }
    const auto asked_at = Clock::now();
    std::optional<Ruling> ruling;
    while (!(ruling = session_.next_ruling())) {
      if (!session_.exchange()) return false;
      if (client_.was_cut_off() && Clock::now() > asked_at + kLongWait) return false;
    }
    if (server_.has_ended() && Clock::now() > asked_at + kLongWait) {
      session_.failure =
          "it closed the connection while the request waited for approval; try again";
    }
    ruling_ = std::move(*ruling);
    const auto local = status ? LocalReply{*status, ruling_.refusal}
                              : session_.admit(request_.head(), query_, ruling_, exposure_);
    if (local) reply(*local);
    return !local;
  }

  void pass_request_body() {
    if (!request_.is_done() && server_.has_room()) {
      is_request_broken_ = true;
      put_body(server_, request_.read_body(client_.input), request_.is_chunked());
      is_request_broken_ = false;
      if (request_.is_done() && request_.is_chunked()) server_.output += kLastChunk;
      is_request_stalled_ = client_.has_ended();
    }
    // The server decides whether that means that nobody listens.
    if (client_.has_ended() && (request_.is_done() ? client_.input.empty() : is_request_stalled_))
      server_.finish();
  }

  void expect_response() {
    using Kind = Http1Reader::Kind;
    response_.emplace(request_.head().method == "HEAD" ? Kind::ResponseWithoutBody
                                                       : Kind::Response);
    head_deadline_.reset();
  }

  std::optional<End> pass_response_head(Http1Reader& response) {
    Head& head = response.head();
    const bool is_upgrade = head.status == kSwitching;
    if (is_upgrade &&
        !(asks_for_websocket(request_.head()) && head.lists("Upgrade", "websocket"))) {
      throw Malformed{.why = "it switches to a protocol that was not asked for"};
    }
    exposure_.screen(head);
    client_.output += head.as_http1();
    if (is_upgrade) return End::WebSocket;
    if (request_.head().method == "CONNECT" && head.status / 100 == 2) return End::Tunnel;
    if (head.status / 100 == 1) {
      expect_response();
    } else {
      masker_.emplace(exposure_.disguises);
    }
    return std::nullopt;
  }

  std::optional<End> pass_response_body(Http1Reader& response, Masker& masker) {
    put_body(client_, masker.add(response.read_body(server_.input)), response.is_chunked());
    if (!response.is_done() && !server_.has_ended()) return std::nullopt;
    const bool is_whole =
        response.is_done() || (response.ends_with_connection() && !response.is_chunked() &&
                               response.head().count("Content-Length") == 0);
    if (!is_whole) return End::Abort;
    put_body(client_, masker.finish(), response.is_chunked());
    if (response.is_chunked() && has_body_) client_.output += kLastChunk;
    if (!response.is_done() && server_.was_cut_off()) return End::Abort;
    if (response.head().status / 100 == 2) pass_rest_of_request();
    return request_.is_done() && !response.ends_with_connection() ? End::Next : End::Close;
  }

  // A server that has accepted a request early may still be reading it.
  void pass_rest_of_request() {
    for (pass_request_body(); !request_.is_done() && !is_request_stalled_; pass_request_body()) {
      if (server_.has_ended() || server_.is_deaf() || !session_.exchange()) return;
    }
  }

  std::optional<End> pass_response() {
    while (client_.has_room() && response_) {
      if (masker_) return pass_response_body(*response_, *masker_);
      if (!response_->read_head(server_.input)) {
        if (server_.has_ended()) return End::Abort;  // so the client tries again, as it would have
        if (!head_deadline_ && !server_.input.empty()) head_deadline_ = Clock::now() + kPatience;
        if (head_deadline_ && Clock::now() >= *head_deadline_) {
          throw Malformed{.why = "its head is too slow"};
        }
        break;
      }
      head_deadline_.reset();
      has_body_ = !response_->is_done();
      if (const auto end = pass_response_head(*response_)) return end;
    }
    return std::nullopt;
  }

  End relay() {
    server_.output += request_.head().as_http1();
    expect_response();
    for (;;) {
      pass_request_body();
      if (const auto end = pass_response()) return *end;
      if (client_.is_deaf() || session_.has_been_silent()) return End::Abort;
      if (!masker_ || !response_) {
        session_.exchange(client_.has_room() ? head_deadline_ : std::nullopt);
        continue;
      }
      // With a length, more is sure to come, and nobody waits for a part of it.
      if (response_->head().count("Content-Length") > 0) {
        session_.exchange();
      } else if (!exchange_until_pause(session_, *masker_)) {
        put_body(client_, masker_->release_harmless(), response_->is_chunked());
      }
    }
  }

  Session& session_;
  Link& client_ = session_.client;
  Link& server_ = session_.server;
  Http1Reader request_{Http1Reader::Kind::Request};
  Query query_;
  Ruling ruling_;
  Exposure exposure_;
  bool is_request_broken_ = false;
  bool is_request_stalled_ = false;  // all that will ever come of it has been passed on
  std::optional<Http1Reader> response_;
  std::optional<Clock::time_point> head_deadline_;
  bool has_body_ = false;
  std::optional<Masker> masker_;  // from the final head on
};

// The client then sees the end as the server gave it: with no word from TLS.
void abort_after_output(Session& session) {
  while (!session.client.output.empty() && session.exchange()) session.client.input.clear();
}

}  // namespace

std::optional<Tunnel> relay_http1(Session& session) {
  using enum Http1Exchange::End;
  for (;;) {
    Http1Exchange exchange(session);
    switch (exchange.run()) {
      case Next:
        continue;
      case Tunnel:
        return exchange.tunnel();
      case WebSocket:
        relay_bytes(session, Masker(exchange.exposure().disguises, Masker::Framing::WebSocket));
        break;
      case Close:
        session.close();
        break;
      case Abort:
        abort_after_output(session);
        break;
    }
    return std::nullopt;
  }
}

void relay_bytes(Session& session, Masker masker) {
  Link& client = session.client;
  Link& server = session.server;
  while (!session.has_been_silent()) {
    if (server.has_room()) server.output += std::exchange(client.input, {});
    if (client.has_room()) client.output += masker.add(std::exchange(server.input, {}));
    const bool is_client_done = client.has_ended() && client.input.empty();
    const bool is_server_done = server.has_ended() && server.input.empty();
    if (is_client_done) server.finish();
    if (is_server_done) client.finish();
    // A side that has only half closed may still be listening.
    const bool is_over_for_client = client.is_deaf() && (!is_server_done || server.is_deaf());
    if (is_over_for_client || client.was_cut_off() || (is_server_done && server.was_cut_off())) {
      server.output += client.input;
      return session.close();
    }
    if (!exchange_until_pause(session, masker)) client.output += masker.release_harmless();
  }
}

}  // namespace sandlock::proxy
