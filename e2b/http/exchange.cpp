#include "e2b/http/exchange.hpp"

#include <sys/socket.h>

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>

#include "base/error.hpp"
#include "base/text.hpp"
#include "e2b/wire/encoding.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

namespace http = boost::beast::http;

constexpr size_t kSmallRead = 4U << 10U;
constexpr size_t kLargeRead = 128U << 10U;
constexpr int kNoContent = 204;

std::string_view view(boost::beast::string_view text) {
  return {text.data(), text.size()};
}

std::string value_of(const TextMap& values, const std::string& name) {
  const auto found = values.find(name);
  return found == values.end() ? "" : found->second;
}

[[noreturn]] void refuse_size(size_t limit) {
  throw Failure(Code::TooLarge, cat("the request's body is over the limit of ", limit, " bytes"));
}

}  // namespace

std::string as_chunk(std::string_view data) {
  std::array<char, 16> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), data.size(), 16).ptr;
  return cat(std::string_view(digits.data(), end), "\r\n", data, "\r\n");
}

void linger(int socket, std::chrono::seconds patience) {
  shutdown(socket, SHUT_WR);
  const Deadline deadline = Clock::now() + patience;
  std::array<char, kSmallRead * 4> unread;
  while (Clock::now() < deadline && wait_for(socket, POLLIN, deadline)) {
    if (recv(socket, unread.data(), unread.size(), 0) <= 0) return;
  }
}

std::unique_lock<std::timed_mutex> await_lock(std::timed_mutex& mutex, pollfd client) {
  std::unique_lock lock(mutex, std::defer_lock);
  if (lock.try_lock()) return lock;
  for (;;) {
    const bool has_it =
        lock.try_lock_until(std::chrono::system_clock::now() + std::chrono::seconds(1));
    if (wait_for({&client, 1}, Clock::now())) throw Hangup();
    if (has_it) return lock;
  }
}

struct Exchange::Parser {
  http::request_parser<http::buffer_body> beast;
  std::string piece;
  size_t read_size = kSmallRead;
};

Exchange::Exchange(Peer& peer) : peer_(peer), parser_(std::make_unique<Parser>()) {
  parser_->beast.header_limit(kHeaderBytes);
  parser_->beast.body_limit(std::numeric_limits<std::uint64_t>::max());
}

Exchange::~Exchange() = default;

void Exchange::receive(Deadline deadline) {
  std::string& buffer = peer_.received;
  const size_t held = buffer.size();
  size_t& wanted = parser_->read_size;
  if (!wait_for(peer_.socket.get(), POLLIN, deadline)) {
    throw Failure(Code::Stalled, "the rest of the request did not arrive in time");
  }
  buffer.resize(held + wanted);
  const ssize_t size = retry([&] { return recv(peer_.socket.get(), &buffer[held], wanted, 0); });
  if (size < 0) throw Hangup();
  if (size == 0) refuse("the request is cut short");
  buffer.resize(held + size);
  if (static_cast<size_t>(size) == wanted) wanted = kLargeRead;
}

// False if it needs more bytes first.
bool Exchange::parse() {
  std::string& buffer = peer_.received;
  if (buffer.empty()) return false;
  boost::beast::error_code error;
  buffer.erase(0, parser_->beast.put(boost::asio::buffer(buffer), error));
  // Beast sets no limit on a chunk's header or on trailers.
  if (error == http::error::header_limit ||
      (error == http::error::need_more && buffer.size() > kHeaderBytes)) {
    throw Failure(Code::HeaderTooLarge, cat("the header is over ", kHeaderBytes, " bytes"));
  }
  if (error == http::error::need_more) return false;
  if (error && error != http::error::need_buffer) refuse("malformed HTTP: " + error.message());
  return true;
}

void Exchange::read_header() {
  const Deadline deadline = Clock::now() + kRequestPatience;
  auto& beast = parser_->beast;
  while (!beast.is_header_done()) {
    if (!parse()) receive(deadline);
  }
  const auto& request = beast.get();
  method_ = view(request.method_string());
  const std::string_view target = view(request.target());
  path_ = target.substr(0, target.find('?'));
  if (path_.size() < target.size()) query_text_ = target.substr(path_.size() + 1);
  for (const auto& field : request) {
    // As HTTP defines it. A repeated Host or key then matches nothing.
    const auto [entry, fresh] = headers_.try_emplace(lower(view(field.name_string())));
    entry->second += cat(fresh ? "" : ", ", view(field.value()));
  }
  if (request.version() != 11) refuse("only HTTP/1.1 is served");
  if (headers_.contains("transfer-encoding") && lower(header("transfer-encoding")) != "chunked") {
    refuse("the only transfer encoding is 'chunked'");
  }
  continue_owed_ = lower(header("expect")) == "100-continue";
  keep_alive_ = beast.keep_alive() && method_ != "HEAD";
}

std::string Exchange::query(const std::string& name) const {
  if (!query_) query_ = parse_query(query_text_);
  return value_of(*query_, name);
}

std::string Exchange::header(const std::string& name) const {
  return value_of(headers_, name);
}

std::string Exchange::target() const {
  return std::string(view(parser_->beast.get().target()));
}

std::vector<std::pair<std::string, std::string>> Exchange::fields() const {
  std::vector<std::pair<std::string, std::string>> all;
  for (const auto& field : parser_->beast.get()) {
    all.emplace_back(view(field.name_string()), view(field.value()));
  }
  return all;
}

bool Exchange::is_whole() const {
  return parser_->beast.is_done();
}

void Exchange::invite_body() {
  if (std::exchange(continue_owed_, false)) send("HTTP/1.1 100 Continue\r\n\r\n", false);
}

void Exchange::begin_raw(int status, std::string_view head) {
  status_ = status;
  send(head, false);
}

std::string Exchange::read_raw() {
  if (!peer_.received.empty()) return std::exchange(peer_.received, {});
  std::array<char, kLargeRead / 2> buffer;
  const ssize_t size =
      retry([&] { return recv(peer_.socket.get(), buffer.data(), buffer.size(), 0); });
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::string_view Exchange::read_some(Deadline deadline) {
  invite_body();
  std::string& piece = parser_->piece;
  auto& body = parser_->beast.get().body();
  while (!parser_->beast.is_done()) {
    if (piece.size() < peer_.received.size()) piece.resize(peer_.received.size());
    body.data = piece.data();
    body.size = piece.size();
    const bool advanced = parse();
    if (body.size < piece.size()) return {piece.data(), piece.size() - body.size};
    if (!advanced) receive(deadline);
  }
  return {};
}

Source Exchange::upload(std::chrono::seconds patience) {
  return [this, patience] { return read_some(Clock::now() + patience); };
}

Source Exchange::small_body(size_t limit) {
  if (parser_->beast.content_length().value_or(0) > limit) refuse_size(limit);
  return [this, limit, seen = size_t{0}, deadline = Clock::now() + kRequestPatience]() mutable {
    const std::string_view piece = read_some(deadline);
    seen += piece.size();
    if (seen > limit) refuse_size(limit);
    return piece;
  };
}

std::string Exchange::read_body(size_t limit) {
  const Source source = small_body(limit);
  std::string body;
  for (std::string_view piece = source(); !piece.empty(); piece = source()) body += piece;
  return body;
}

void Exchange::add_header(std::string_view name, std::string_view value) {
  extra_headers_ += cat(name, ": ", value, "\r\n");
}

std::string Exchange::head(int status, std::string_view type, std::optional<std::uint64_t> length) {
  status_ = status;
  chunked_ = !length;
  keep_alive_ = keep_alive_ && parser_->beast.is_done();
  if (!keep_alive_) add_header("Connection", "close");
  if (status != kNoContent) {
    add_header("Content-Type", type);
    add_header("X-Content-Type-Options", "nosniff");
    if (length) add_header("Content-Length", cat(*length));
    if (chunked_) add_header("Transfer-Encoding", "chunked");
  }
  const auto reason = view(http::obsolete_reason(http::int_to_status(status)));
  return cat("HTTP/1.1 ", status, ' ', reason, "\r\n", extra_headers_, "\r\n");
}

void Exchange::respond(int status, std::string_view json) {
  const std::string start = head(status, "application/json", json.size());
  send(cat(start, method_ == "HEAD" ? "" : json), false);
  finished_ = true;
}

void Exchange::begin(int status, std::string_view type, std::optional<std::uint64_t> length) {
  send(head(status, type, length), false);
}

std::string Exchange::framed(std::string_view data) const {
  return chunked_ && !data.empty() ? as_chunk(data) : std::string(data);
}

void Exchange::write(std::string_view data) {
  send(framed(data), true);
}

void Exchange::finish(std::string_view last) {
  send(cat(framed(last), chunked_ ? "0\r\n\r\n" : ""), true);
  finished_ = true;
}

void Exchange::send(std::string_view data, bool patient) const {
  const int socket = peer_.socket.get();
  while (!data.empty()) {
    const ssize_t sent = ::send(socket, data.data(), data.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      data.remove_prefix(sent);
      continue;
    }
    if (errno != EAGAIN) throw Hangup();
    std::array<pollfd, 2> fds{{{socket, POLLOUT, 0}, {source_gone_, POLLIN, 0}}};
    if (patient) wait_for(fds);
    const Deadline deadline = Clock::now() + (patient ? kRequestPatience : kTransferPatience);
    if (!wait_for(socket, POLLOUT, deadline)) throw Hangup();
  }
}

}  // namespace sandlock::e2b
