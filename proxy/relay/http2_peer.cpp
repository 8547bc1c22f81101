#include "proxy/relay/http2_peer.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "proxy/secrets/base64.hpp"

namespace sandlock::proxy {
namespace {

// A server may be far away, and a client never is.
constexpr std::uint32_t kWindowForServers = 1U << 20U;
constexpr std::uint32_t kWindowForClients = 256U << 10U;
constexpr std::int32_t kConnectionWindow = 16 << 20;
constexpr size_t kFieldOverhead = 32;  // RFC 9113, section 6.5.2

std::string_view as_text(const std::uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies them, and puts the names in lower case.
std::vector<nghttp2_nv> as_pairs(std::vector<Field>& fields) {
  std::vector<nghttp2_nv> pairs;
  pairs.reserve(fields.size());
  for (auto& [name, value] : fields) {
    pairs.push_back({room_in(name), room_in(value), name.size(), value.size(), 0});
  }
  return pairs;
}

}  // namespace

// No exception may pass through nghttp2.
struct Http2Peer::Callbacks {
  template <class Work>
  static int guarded(void* context, const Work& work) try {
    work(*static_cast<Http2Peer*>(context));
    return 0;
  } catch (const std::exception&) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int on_begin_head(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                           void* context) {
    return guarded(context, [](Http2Peer& peer) {
      peer.head_ = {};
      peer.head_size_ = 0;
      peer.head_deadline_ = Clock::now() + kPatience;
    });
  }

  static int on_field(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                      const std::uint8_t* name, size_t name_size, const std::uint8_t* value,
                      size_t value_size, std::uint8_t /*flags*/, void* context) {
    size_t& size = static_cast<Http2Peer*>(context)->head_size_;
    size += name_size + value_size + kFieldOverhead;
    if (size > kLongestHead) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return guarded(context, [&](Http2Peer& peer) {
      add_field(peer.head_,
                {std::string(as_text(name, name_size)), std::string(as_text(value, value_size))});
    });
  }

  static void add_field(Head& head, Field field) {
    if (field.name == ":method") {
      head.method = std::move(field.value);
    } else if (field.name == ":path") {
      head.target = std::move(field.value);
    } else if (field.name == ":status") {
      head.status = to_number<unsigned>(field.value).value_or(0);
    } else if (field.name == ":authority" || field.name == "host") {
      if (head.value("host") != field.value) head.fields.push_back({"host", field.value});
    } else if (!field.name.starts_with(':')) {
      head.fields.push_back({std::move(field.name), std::string(trim(field.value))});
    }
  }

  static int on_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* context) {
    return guarded(context, [frame](Http2Peer& peer) {
      const auto& [length, id, type, flags, reserved] = frame->hd;
      const bool is_last = (flags & NGHTTP2_FLAG_END_STREAM) != 0;
      peer.head_deadline_.reset();
      if (type == NGHTTP2_HEADERS) peer.listener_.on_head(id, std::move(peer.head_), is_last);
      if (type == NGHTTP2_DATA && is_last) peer.listener_.on_end(id);
      if (type == NGHTTP2_GOAWAY) peer.is_leaving_ = true;
    });
  }

  static int on_data(nghttp2_session* session, std::uint8_t /*flags*/, StreamId id,
                     const std::uint8_t* data, size_t size, void* context) {
    // So a stream that is not being read holds up no other.
    nghttp2_session_consume_connection(session, size);
    return guarded(context,
                   [&](Http2Peer& peer) { peer.listener_.on_data(id, as_text(data, size)); });
  }

  static int on_close(nghttp2_session* /*session*/, StreamId id, std::uint32_t error,
                      void* context) {
    return guarded(context, [&](Http2Peer& peer) {
      peer.head_deadline_.reset();
      peer.outgoing_.erase(id);
      peer.listener_.on_close(id, error);
    });
  }

  static ssize_t provide(nghttp2_session* session, StreamId id, std::uint8_t* room, size_t size,
                         std::uint32_t* flags, nghttp2_data_source* /*source*/, void* context) {
    ssize_t result = NGHTTP2_ERR_DEFERRED;
    const int error = guarded(context, [&](Http2Peer& peer) {
      Outgoing& outgoing = peer.outgoing_.at(id);
      const size_t given = outgoing.data.copy(reinterpret_cast<char*>(room), size, outgoing.sent);
      outgoing.sent += given;
      if (outgoing.sent * 2 >= outgoing.data.size()) {
        outgoing.data.erase(0, std::exchange(outgoing.sent, 0));
      }
      const bool is_last = outgoing.data.empty() && outgoing.has_ended;
      if (given > 0 || is_last) result = static_cast<ssize_t>(given);
      if (is_last) *flags |= NGHTTP2_DATA_FLAG_EOF;
      if (is_last && !outgoing.trailers.empty()) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        const auto pairs = as_pairs(outgoing.trailers);
        nghttp2_submit_trailer(session, id, pairs.data(), pairs.size());
      }
      peer.listener_.on_sent(id, given);
    });
    return error != 0 ? error : result;
  }

  static constexpr nghttp2_data_provider kProvider{{}, provide};
};

Http2Peer::Http2Peer(Role role, Link& link, Listener& listener) : link_(link), listener_(listener) {
  nghttp2_session_callbacks* calls = nullptr;
  nghttp2_option* options = nullptr;
  nghttp2_session* session = nullptr;
  if (nghttp2_session_callbacks_new(&calls) == 0 && nghttp2_option_new(&options) == 0) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(calls, Callbacks::on_begin_head);
    nghttp2_session_callbacks_set_on_header_callback(calls, Callbacks::on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(calls, Callbacks::on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(calls, Callbacks::on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(calls, Callbacks::on_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
#if NGHTTP2_VERSION_NUM >= 0x013200
    // Real servers leave spaces around values, and clients accept that.
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
#endif
    nghttp2_option_set_max_send_header_block_length(options, 2 * kLongestHead);
    const auto make =
        role == Role::Server ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
    if (make(&session, calls, this, options) == 0) session_.reset(session);
  }
  nghttp2_session_callbacks_del(calls);
  nghttp2_option_del(options);
  if (!session_) throw std::bad_alloc();

  using Setting = nghttp2_settings_entry;
  const bool serves = role == Role::Server;
  const std::array settings{
      serves ? Setting{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams}
             : Setting{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
      Setting{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, serves ? kWindowForClients : kWindowForServers},
      Setting{NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kLongestHead}};
  nghttp2_submit_settings(session, 0, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session, 0, 0, kConnectionWindow);
}

void Http2Peer::receive() {
  // Frames that call for answers pile up if the other end does not read those.
  constexpr size_t kMostQueuedFrames = 10'000;
  const std::string input = std::exchange(link_.input, {});
  has_failed_ = has_failed_ ||
                nghttp2_session_mem_recv(session_.get(), as_bytes(input), input.size()) < 0 ||
                nghttp2_session_get_outbound_queue_size(session_.get()) > kMostQueuedFrames ||
                (head_deadline_ && Clock::now() >= *head_deadline_);
  if (has_failed_) head_deadline_.reset();
}

bool Http2Peer::transmit() {
  const size_t before = link_.output.size();
  while (!has_failed_ && link_.has_room()) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_.get(), &bytes);
    has_failed_ = size < 0;
    if (size <= 0) break;
    link_.output += as_text(bytes, size);
  }
  return link_.output.size() > before;
}

bool Http2Peer::is_over() const {
  return has_failed_ || (link_.has_ended() && link_.input.empty()) ||
         nghttp2_session_want_read(session_.get()) + nghttp2_session_want_write(session_.get()) ==
             0;
}

std::optional<StreamId> Http2Peer::request(const Head& head, bool is_secure, bool is_last) {
  std::vector<Field> fields{{":method", head.method},
                            {":scheme", is_secure ? "https" : "http"},
                            {":authority", std::string(head.value("host"))},
                            {":path", head.target}};
  std::ranges::copy_if(head.fields, std::back_inserter(fields),
                       [](const Field& field) { return !field.is("host"); });
  const auto pairs = as_pairs(fields);
  const StreamId id = nghttp2_submit_request(session_.get(), nullptr, pairs.data(), pairs.size(),
                                             is_last ? nullptr : &Callbacks::kProvider, nullptr);
  if (id < 0) return std::nullopt;
  if (!is_last) outgoing_[id];
  return id;
}

void Http2Peer::respond(StreamId id, const Head& head, bool is_last) {
  std::vector<Field> fields{{":status", cat(head.status)}};
  fields.insert(fields.end(), head.fields.begin(), head.fields.end());
  const auto pairs = as_pairs(fields);
  if (head.status / 100 == 1) {
    nghttp2_submit_headers(session_.get(), 0, id, nullptr, pairs.data(), pairs.size(), nullptr);
    return;
  }
  if (!is_last) outgoing_[id];
  nghttp2_submit_response(session_.get(), id, pairs.data(), pairs.size(),
                          is_last ? nullptr : &Callbacks::kProvider);
}

void Http2Peer::send(StreamId id, std::string_view data) {
  const auto found = outgoing_.find(id);
  if (found == outgoing_.end()) return listener_.on_sent(id, data.size());
  found->second.data += data;
  nghttp2_session_resume_data(session_.get(), id);
}

size_t Http2Peer::unsent(StreamId id) const {
  const auto found = outgoing_.find(id);
  return found == outgoing_.end() ? 0 : found->second.data.size() - found->second.sent;
}

void Http2Peer::end(StreamId id, std::vector<Field> trailers) {
  const auto found = outgoing_.find(id);
  if (found == outgoing_.end()) return;
  found->second.has_ended = true;
  found->second.trailers = std::move(trailers);
  nghttp2_session_resume_data(session_.get(), id);
}

void Http2Peer::acknowledge(StreamId id, size_t size) {
  nghttp2_session_consume_stream(session_.get(), id, size);
}

void Http2Peer::reopen_window(StreamId id) {
  const int owed = nghttp2_session_get_stream_effective_recv_data_length(session_.get(), id);
  if (owed > 0) acknowledge(id, owed);
}

void Http2Peer::reset(StreamId id, std::uint32_t error) {
  nghttp2_submit_rst_stream(session_.get(), 0, id, error);
}

void Http2Peer::go_away() {
  if (std::exchange(has_said_goodbye_, true)) return;
  nghttp2_submit_goaway(session_.get(), 0, nghttp2_session_get_last_proc_stream_id(session_.get()),
                        NGHTTP2_NO_ERROR, nullptr, 0);
}

}  // namespace sandlock::proxy
