// One end of HTTP/2, by nghttp2: frames in and out, as calls on streams.
#pragma once

#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "proxy/http/head.hpp"
#include "proxy/tls/link.hpp"

namespace sandlock::proxy {

using StreamId = std::int32_t;

class Http2Peer {
 public:
  // What the other end has done.
  class Listener {
   public:
    virtual ~Listener() = default;
    // A request, a response, or trailers. A request's :authority is its Host.
    virtual void on_head(StreamId id, Head head, bool is_last) = 0;
    // The stream's window stays smaller by this much until `acknowledge`.
    virtual void on_data(StreamId id, std::string_view data) = 0;
    virtual void on_end(StreamId id) = 0;
    virtual void on_close(StreamId id, std::uint32_t error) = 0;
    // This much of what `send` was given has gone.
    virtual void on_sent(StreamId id, size_t size) = 0;
  };

  enum class Role : std::uint8_t { Server, Client };
  Http2Peer(Role role, Link& link, Listener& listener);

  // Reads the link's input, and fills its output. The second is false if it had nothing to add.
  void receive();
  bool transmit();
  // It takes no new streams, and it is over altogether.
  [[nodiscard]] bool is_leaving() const { return is_leaving_ || is_over(); }
  [[nodiscard]] bool is_over() const;
  // When a head that has begun must be whole.
  [[nodiscard]] std::optional<Clock::time_point> head_deadline() const { return head_deadline_; }

  // Nothing if no more can be opened.
  std::optional<StreamId> request(const Head& head, bool is_secure, bool is_last);
  void respond(StreamId id, const Head& head, bool is_last);
  void send(StreamId id, std::string_view data);
  [[nodiscard]] size_t unsent(StreamId id) const;
  void end(StreamId id, std::vector<Field> trailers = {});
  void acknowledge(StreamId id, size_t size);
  // As if all that has come on the stream had been acknowledged.
  void reopen_window(StreamId id);
  void reset(StreamId id, std::uint32_t error);
  void go_away();

 private:
  struct Outgoing {
    std::string data;
    size_t sent = 0;  // from its front
    bool has_ended = false;
    std::vector<Field> trailers;
  };
  struct Callbacks;

  Link& link_;
  Listener& listener_;
  Owned<nghttp2_session, nghttp2_session_del> session_;
  std::map<StreamId, Outgoing> outgoing_;
  // One head is read at a time.
  Head head_;
  size_t head_size_ = 0;
  std::optional<Clock::time_point> head_deadline_;
  bool is_leaving_ = false;
  bool has_said_goodbye_ = false;
  bool has_failed_ = false;
};

}  // namespace sandlock::proxy
