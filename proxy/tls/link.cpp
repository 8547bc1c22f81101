#include "proxy/tls/link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"

namespace sandlock::proxy {
namespace {

constexpr size_t kReadSize = 32U << 10U;

bool await_one(pollfd event, Clock::time_point deadline) {
  return await_events({&event, 1}, deadline);
}

}  // namespace

bool await_events(std::span<pollfd> events, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  const int timeout = static_cast<int>(std::max<std::int64_t>(left, 0));
  return retry([&] { return poll(events.data(), events.size(), timeout); }) > 0;
}

Link::Link(Fd socket) : socket_(std::move(socket)) {
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

short Link::awaited_after(int result, short plain) const {
  if (!ssl_) return result < 0 && errno == EAGAIN ? plain : short{0};
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return POLLIN;
  return error == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

bool Link::read_some() {
  if (has_ended_ || is_read_blocked_ || input.size() >= kBufferSize) return false;
  std::array<char, kReadSize> bytes;
  const int size = ssl_ ? SSL_read(ssl_.get(), bytes.data(), bytes.size())
                        : static_cast<int>(read(socket_.get(), bytes.data(), bytes.size()));
  if (size > 0) {
    input.append(bytes.data(), size);
    return true;
  }
  read_awaits_ = awaited_after(size, POLLIN);
  is_read_blocked_ = read_awaits_ != 0;
  if (is_read_blocked_) return false;
  has_ended_ = true;
  was_cut_off_ = ssl_ ? SSL_get_error(ssl_.get(), size) != SSL_ERROR_ZERO_RETURN : size < 0;
  ERR_clear_error();
  return true;
}

bool Link::write_some() {
  if (is_write_blocked_ || (output.empty() && (!is_finishing_ || is_deaf_))) return false;
  if (output.empty()) {
    const int result = ssl_ ? SSL_shutdown(ssl_.get()) : 0;
    write_awaits_ = POLLOUT;
    is_write_blocked_ = result < 0 && awaited_after(result, 0) == POLLOUT;
    if (is_write_blocked_) return false;
    shutdown(socket_.get(), SHUT_WR);
    is_deaf_ = true;
  }
  std::string_view rest = output;
  while (!rest.empty() && !is_deaf_ && !is_write_blocked_) {
    const int size = ssl_ ? SSL_write(ssl_.get(), rest.data(), static_cast<int>(rest.size()))
                          : static_cast<int>(write(socket_.get(), rest.data(), rest.size()));
    if (size > 0) {
      rest.remove_prefix(size);
    } else {
      write_awaits_ = awaited_after(size, POLLOUT);
      (write_awaits_ != 0 ? is_write_blocked_ : is_deaf_) = true;
    }
  }
  if (is_deaf_) ERR_clear_error();
  const size_t gone = output.size() - (is_deaf_ ? 0 : rest.size());
  output.erase(0, gone);
  return gone > 0 || is_deaf_;
}

bool Link::pump() {
  const bool has_written = write_some();
  return read_some() || has_written;
}

pollfd Link::interest() const {
  const auto events = static_cast<short>((is_read_blocked_ ? read_awaits_ : 0) |
                                         (is_write_blocked_ ? write_awaits_ : 0));
  return {events == 0 ? -1 : socket_.get(), events, 0};
}

int Link::peek() const {
  unsigned char byte = 0;
  return recv(socket_.get(), &byte, 1, MSG_PEEK) == 1 ? byte : -1;
}

std::string Link::await_connection() {
  if (!await_one({socket_.get(), POLLOUT, 0}, Clock::now() + kPatience))
    return "it does not answer";
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error == 0 ? "" : describe_errno(error);
}

std::string Link::start_tls(Ssl ssl) {
  ssl_ = std::move(ssl);
  wake();
  if (SSL_set_fd(ssl_.get(), socket_.get()) != 1) return openssl_error();
  // A client's handshake holds the server's within it.
  const auto deadline = Clock::now() + (SSL_is_server(ssl_.get()) == 1 ? 2 : 1) * kPatience;
  for (int result = 0; (result = SSL_do_handshake(ssl_.get())) != 1;) {
    const short events = awaited_after(result, 0);
    if (events == 0) {
      const std::string reason = openssl_error();
      const long verdict = SSL_get_verify_result(ssl_.get());
      if (verdict == X509_V_OK) return "TLS failed: " + reason;
      return cat("its certificate is not trusted: ", X509_verify_cert_error_string(verdict),
                 "; if it should be, set SSL_CERT_FILE outside the sandbox");
    }
    if (!await_one({socket_.get(), events, 0}, deadline)) return "its TLS handshake is too slow";
  }
  return "";
}

void Link::close_gently() {
  finish();
  // With input unread, closing would reset the connection, and the output be lost.
  auto deadline = Clock::now() + kLongestSilence;
  for (bool has_sent_all = false; !is_deaf_ || !has_ended_;) {
    if (is_deaf_ && !std::exchange(has_sent_all, true)) deadline = Clock::now() + kPatience;
    input.clear();
    if (Clock::now() >= deadline) return;
    if (!pump() && await_one(interest(), deadline)) wake();
  }
}

}  // namespace sandlock::proxy
