#include "proxy/relay/http2.hpp"

#include "proxy/http/http1_reader.hpp"
#include "proxy/relay/http2_peer.hpp"

namespace sandlock::proxy {
namespace {

// It is known by the client's id, and lasts until the client's side closes.
struct Stream {
  enum class State : std::uint8_t { Judged, Sent, Answering, Answered };

  State state = State::Judged;
  StreamId server_id = 0;  // while that side is open
  Head request;
  Query query;
  std::string early_body;  // what comes while it is being judged
  bool is_request_whole = false;
  bool refuses_body = false;
  Exposure exposure;
  Masker masker{{}};
  bool has_length = false;  // then more is sure to come, and nobody waits for a part of it
};

Masker::Framing framing_of(const Head& response) {
  const std::string_view type = response.value("content-type");
  const bool is_grpc = type == "application/grpc" || type.starts_with("application/grpc+");
  return is_grpc ? Masker::Framing::Grpc : Masker::Framing::None;
}

class Http2Relay {
 public:
  Http2Relay(Session& session, bool is_tls) : session_(session), is_tls_(is_tls) {}

  void run() {
    const bool has_server = session_.failure.empty();
    while (!client_.is_over() && !session_.client.is_deaf() && !session_.has_been_silent()) {
      client_.receive();
      if (has_server) server_.receive();
      if (const auto ruling = session_.next_ruling()) obey(*ruling);
      if (has_server ? server_.is_leaving() : !streams_.empty()) client_.go_away();
      while (has_server && server_.is_over() && !by_server_id_.empty()) {
        from_server_.on_close(by_server_id_.begin()->first, NGHTTP2_INTERNAL_ERROR);
      }
      // What one sends opens a window of the other.
      for (bool has_sent = true; has_sent;) {
        has_sent = client_.transmit();
        has_sent = (has_server && server_.transmit()) || has_sent;
      }
      if (!client_.is_over() && !session_.exchange(next_deadline())) release_paused();
    }
    session_.close();
  }

 private:
  using State = Stream::State;

  class FromClient final : public Http2Peer::Listener {
   public:
    explicit FromClient(Http2Relay& relay) : relay_(relay) {}

    void on_head(StreamId id, Head head, bool is_last) override {
      // Trailers have no method, and are dropped.
      if (!head.method.empty()) relay_.begin(id, std::move(head));
      if (is_last) on_end(id);
    }
    void on_data(StreamId id, std::string_view data) override {
      if (Stream* stream = relay_.find(id)) relay_.pass_request_body(id, *stream, data);
    }
    void on_end(StreamId id) override {
      Stream* stream = relay_.find(id);
      if (stream == nullptr) return;
      stream->is_request_whole = true;
      relay_.server_.end(stream->server_id);
    }
    void on_close(StreamId id, std::uint32_t error) override {
      Stream* stream = relay_.find(id);
      if (stream == nullptr) return;
      // A server that has answered early may still be reading the request.
      if (error == 0 && stream->is_request_whole) relay_.by_server_id_.erase(stream->server_id);
      relay_.leave_server(*stream);
      relay_.streams_.erase(id);
    }
    void on_sent(StreamId id, size_t size) override {
      Stream* stream = relay_.find(id);
      if (stream == nullptr || stream->server_id == 0) return;
      relay_.server_.acknowledge(stream->server_id, size);
      if (size > 0) stream->masker.note_activity();
    }

   private:
    Http2Relay& relay_;
  };

  class FromServer final : public Http2Peer::Listener {
   public:
    explicit FromServer(Http2Relay& relay) : relay_(relay) {}

    void on_head(StreamId server_id, Head head, bool is_last) override {
      with(server_id, [&](StreamId id, Stream& stream) {
        relay_.pass_response_head(id, stream, std::move(head), is_last);
      });
    }
    void on_data(StreamId server_id, std::string_view data) override {
      with(server_id,
           [&](StreamId id, Stream& stream) { relay_.client_.send(id, stream.masker.add(data)); });
    }
    void on_end(StreamId server_id) override {
      with(server_id, [&](StreamId id, Stream& stream) { relay_.end_response(id, stream, {}); });
    }
    void on_close(StreamId server_id, std::uint32_t error) override {
      with(server_id, [&](StreamId id, Stream& stream) {
        stream.server_id = 0;
        if (stream.state != State::Answered) {
          relay_.client_.reset(id, error != 0 ? error : std::uint32_t{NGHTTP2_INTERNAL_ERROR});
        }
        relay_.drop_request_body(id, stream);
      });
      relay_.by_server_id_.erase(server_id);
    }
    void on_sent(StreamId server_id, size_t size) override {
      with(server_id,
           [&](StreamId id, Stream& /*stream*/) { relay_.client_.acknowledge(id, size); });
    }

   private:
    template <class Work>
    void with(StreamId server_id, const Work& work) {
      const auto found = relay_.by_server_id_.find(server_id);
      if (found == relay_.by_server_id_.end()) return;
      const StreamId id = found->second;
      Stream& stream = relay_.streams_.at(id);
      try {
        work(id, stream);
      } catch (const Malformed& malformed) {
        relay_.answer(id, stream,
                      relay_.session_.bad_gateway("its response is refused: " + malformed.why));
      }
    }

    Http2Relay& relay_;
  };

  Stream* find(StreamId id) {
    const auto found = streams_.find(id);
    return found == streams_.end() ? nullptr : &found->second;
  }

  void begin(StreamId id, Head request) {
    // A client could open and reset streams faster than they are judged.
    if (session_.open_questions() >= kMostStreams) return client_.reset(id, NGHTTP2_REFUSED_STREAM);
    Stream& stream = streams_[id];
    stream.request = std::move(request);
    stream.query = session_.ask(id, stream.request);
  }

  void obey(const Ruling& ruling) {
    const auto id = static_cast<StreamId>(ruling.id);
    Stream* stream = find(id);
    if (stream == nullptr) return;
    if (const auto local =
            session_.admit(stream->request, stream->query, ruling, stream->exposure)) {
      return answer(id, *stream, *local);
    }
    const bool has_no_body = stream->is_request_whole && stream->early_body.empty();
    const auto server_id = server_.is_leaving()
                               ? std::nullopt
                               : server_.request(stream->request, is_tls_, has_no_body);
    if (!server_id) return client_.reset(id, NGHTTP2_REFUSED_STREAM);
    stream->state = State::Sent;
    stream->server_id = *server_id;
    stream->refuses_body = ruling.is_by_path && takes_no_body(stream->request);
    by_server_id_[*server_id] = id;
    pass_request_body(id, *stream, std::exchange(stream->early_body, {}));
    if (stream->is_request_whole) server_.end(stream->server_id);
  }

  void pass_request_body(StreamId id, Stream& stream, std::string_view data) {
    if (stream.state == State::Judged) {
      stream.early_body += data;
    } else if (stream.server_id == 0) {
      client_.acknowledge(id, data.size());
    } else if (stream.refuses_body && !data.empty()) {
      answer(id, stream, {kForbidden, "refused a body, since the request's method takes none"});
    } else {
      server_.send(stream.server_id, data);
    }
  }

  // A client may finish sending before it reads, so what was dropped must not keep its window shut.
  void drop_request_body(StreamId id, Stream& stream) {
    stream.early_body.clear();
    if (!stream.is_request_whole) client_.reopen_window(id);
  }

  void pass_response_head(StreamId id, Stream& stream, Head head, bool is_last) {
    stream.exposure.screen(head);
    if (stream.state != State::Sent) return end_response(id, stream, std::move(head.fields));
    client_.respond(id, head, is_last);
    if (head.status / 100 == 1) return;
    stream.state = is_last ? State::Answered : State::Answering;
    stream.masker = Masker(stream.exposure.disguises, framing_of(head));
    stream.has_length = head.count("content-length") > 0;
  }

  void end_response(StreamId id, Stream& stream, std::vector<Field> trailers) {
    client_.send(id, stream.masker.finish());
    client_.end(id, std::move(trailers));
    stream.state = State::Answered;
  }

  void leave_server(Stream& stream) {
    if (by_server_id_.erase(stream.server_id) > 0) server_.reset(stream.server_id, NGHTTP2_CANCEL);
    stream.server_id = 0;
  }

  void answer(StreamId id, Stream& stream, const LocalReply& local) {
    leave_server(stream);
    if (std::exchange(stream.state, State::Answered) >= State::Answering) {
      return client_.reset(id, NGHTTP2_INTERNAL_ERROR);
    }
    client_.respond(id, local.head(), /*is_last=*/stream.request.method == "HEAD");
    client_.send(id, local.body());
    client_.end(id);
    drop_request_body(id, stream);
  }

  // A server that we hold up has not paused.
  [[nodiscard]] std::optional<Clock::time_point> pause_of(StreamId id, const Stream& stream) const {
    const bool flows = stream.state == State::Answering && client_.unsent(id) == 0;
    return flows && !stream.has_length ? stream.masker.pauses_at() : std::nullopt;
  }

  [[nodiscard]] std::optional<Clock::time_point> next_deadline() const {
    std::optional<Clock::time_point> next;
    const auto consider = [&](const std::optional<Clock::time_point>& time) {
      if (time && (!next || *time < *next)) next = time;
    };
    consider(client_.head_deadline());
    consider(server_.head_deadline());
    for (const auto& [id, stream] : streams_) consider(pause_of(id, stream));
    return next;
  }

  void release_paused() {
    for (auto& [id, stream] : streams_) {
      if (const auto due = pause_of(id, stream); due && *due <= Clock::now()) {
        client_.send(id, stream.masker.release_harmless());
      }
    }
  }

  Session& session_;
  bool is_tls_;
  std::map<StreamId, Stream> streams_;
  std::map<StreamId, StreamId> by_server_id_;
  FromClient from_client_{*this};
  FromServer from_server_{*this};
  Http2Peer client_{Http2Peer::Role::Server, session_.client, from_client_};
  Http2Peer server_{Http2Peer::Role::Client, session_.server, from_server_};
};

}  // namespace

void relay_http2(Session& session, bool is_tls) {
  Http2Relay(session, is_tls).run();
}

}  // namespace sandlock::proxy
