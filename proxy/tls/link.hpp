// One of a connection's two sockets, with its buffers, and with TLS once that has begun.
#pragma once

#include <poll.h>

#include <span>
#include <string>

#include "base/fd.hpp"
#include "proxy/http/limits.hpp"
#include "proxy/tls/openssl.hpp"

namespace sandlock::proxy {

class Link {
 public:
  explicit Link(Fd socket);

  std::string input;
  std::string output;

  // Reads and writes as far as that takes no waiting. False if nothing changed.
  bool pump();
  // What `pump` waits for, and the news that it has come.
  [[nodiscard]] pollfd interest() const;
  void wake() { is_read_blocked_ = is_write_blocked_ = false; }

  [[nodiscard]] bool has_room() const { return output.size() < kBufferSize; }
  // Nothing more will be added to `input`.
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool was_cut_off() const { return was_cut_off_; }
  // What is written is thrown away.
  [[nodiscard]] bool is_deaf() const { return is_deaf_; }
  // Says that there will be no more, once `output` has gone.
  void finish() { is_finishing_ = true; }

  // These wait. The first two return why they failed, or "".
  std::string await_connection();
  std::string start_tls(Ssl ssl);
  // Sends what is left, and lets the peer read it before the socket closes.
  void close_gently();

  // The next byte, which stays unread; -1 if there is none yet.
  [[nodiscard]] int peek() const;
  [[nodiscard]] int socket() const { return socket_.get(); }

 private:
  bool read_some();
  bool write_some();
  // The events to wait for after a call that failed; 0 if it failed for good.
  [[nodiscard]] short awaited_after(int result, short plain) const;

  Fd socket_;
  Ssl ssl_;
  bool has_ended_ = false;
  bool was_cut_off_ = false;
  bool is_deaf_ = false;
  bool is_finishing_ = false;
  bool is_read_blocked_ = false;
  bool is_write_blocked_ = false;
  short read_awaits_ = POLLIN;
  short write_awaits_ = POLLOUT;
};

// False if the deadline came first.
bool await_events(std::span<pollfd> events, Clock::time_point deadline);

}  // namespace sandlock::proxy
