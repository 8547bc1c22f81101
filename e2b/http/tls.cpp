#include "e2b/http/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "e2b/http/exchange.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kRecordBytes = 16U << 10U;

class TlsRelay {
 public:
  TlsRelay(SSL_CTX* context, Fd client, Fd plain)
      : client_(std::move(client)), plain_(std::move(plain)), ssl_(SSL_new(context), SSL_free) {
    set_nonblocking(client_.get());
    set_nonblocking(plain_.get());
    if (!ssl_ || SSL_set_fd(ssl_.get(), client_.get()) != 1) throw SandboxError("cannot begin TLS");
    SSL_set_accept_state(ssl_.get());
  }

  void run() try {
    const Deadline handshake = Clock::now() + kRequestPatience;
    for (;;) {
      client_wants_ = plain_wants_ = 0;
      const bool moved_in = move_in();
      const bool moved_out = move_out();
      if (is_answered_ && outward_.empty()) break;
      if (moved_in || moved_out) continue;
      if (!await(SSL_is_init_finished(ssl_.get()) == 1 ? kNever : handshake)) return;
    }
    SSL_shutdown(ssl_.get());
    plain_.reset();
    // A client that never showed a key must not keep a thread after its place was taken.
    linger(client_.get(), std::chrono::seconds(1));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): closing is the answer
  }

 private:
  // False if the call has failed for good.
  bool note_wish(int result) {
    const int error = SSL_get_error(ssl_.get(), result);
    ERR_clear_error();
    if (error == SSL_ERROR_WANT_READ) client_wants_ |= POLLIN;
    if (error == SSL_ERROR_WANT_WRITE) client_wants_ |= POLLOUT;
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
  }

  bool move_in() {
    if (inward_.empty() && !is_asked_) {
      const int size = SSL_read(ssl_.get(), buffer_.data(), static_cast<int>(buffer_.size()));
      if (size > 0) {
        inward_.assign(buffer_.data(), size);
      } else if (!note_wish(size)) {
        is_asked_ = true;
        shutdown(plain_.get(), SHUT_WR);
      }
    }
    if (inward_.empty()) return false;
    const ssize_t sent = send(plain_.get(), inward_.data(), inward_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) {
      plain_wants_ |= POLLOUT;
      return false;
    }
    is_asked_ = is_asked_ || sent < 0;
    inward_.erase(0, sent < 0 ? inward_.size() : static_cast<size_t>(sent));
    return true;
  }

  bool move_out() {
    if (outward_.empty() && !is_answered_) {
      const ssize_t size = recv(plain_.get(), buffer_.data(), buffer_.size(), 0);
      if (size > 0) {
        outward_.assign(buffer_.data(), size);
      } else if (size < 0 && errno == EAGAIN) {
        plain_wants_ |= POLLIN;
      } else {
        is_answered_ = true;
      }
    }
    if (outward_.empty()) return false;
    const int sent = SSL_write(ssl_.get(), outward_.data(), static_cast<int>(outward_.size()));
    if (sent <= 0 && !note_wish(sent)) throw Hangup();
    if (sent > 0) outward_.clear();
    return sent > 0;
  }

  // False if it is time to give up.
  bool await(Deadline deadline) {
    // Once the server has closed its end, a client has only so long to take the rest.
    const bool is_closed = last_call_ != kNever;
    std::array<pollfd, 2> fds{
        {{client_.get(), client_wants_, 0},
         {is_closed && plain_wants_ == 0 ? -1 : plain_.get(), plain_wants_, 0}}};
    if (!wait_for(fds, std::min(deadline, last_call_))) return false;
    if (!is_closed && (fds[1].revents & POLLHUP) != 0)
      last_call_ = Clock::now() + kTransferPatience;
    return (fds[0].revents & (POLLERR | POLLHUP)) == 0;
  }

  Fd client_;
  Fd plain_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  std::array<char, kRecordBytes> buffer_{};
  std::string inward_;
  std::string outward_;
  bool is_asked_ = false;     // no more comes from the client
  bool is_answered_ = false;  // no more comes from the server
  short client_wants_ = 0;
  short plain_wants_ = 0;
  Deadline last_call_ = kNever;
};

}  // namespace

Tls::Tls(const std::string& certificate, const std::string& key) {
  // The system's settings could name modules, which a static program cannot load.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  context_.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = context_.get();
  if (context == nullptr) throw SandboxError("OpenSSL cannot set up TLS");
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    throw PolicyError(cat("--tls-cert ", quote(certificate), " is no readable PEM certificate"));
  }
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    throw PolicyError(cat("--tls-key ", quote(key),
                          " must be that certificate's key, in PEM and with no passphrase"));
  }
}

Fd Tls::unwrap(Fd client) const {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  auto relay = std::make_unique<TlsRelay>(context_.get(), std::move(client), std::move(theirs));
  std::thread([relay = std::move(relay)] { relay->run(); }).detach();
  return std::move(ours);
}

}  // namespace sandlock::e2b
