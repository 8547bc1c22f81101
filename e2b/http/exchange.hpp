// One HTTP/1.1 request and its response. Every call blocks, on the connection's own thread.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "e2b/wire/json.hpp"
#include "e2b/wire/source.hpp"
#include "e2b/wire/waiting.hpp"

namespace sandlock::e2b {

inline constexpr size_t kHeaderBytes = 32U << 10U;
// For a whole header or JSON body, from its first byte.
inline constexpr std::chrono::seconds kRequestPatience{10};
// For each piece of an upload, and of a whole response.
inline constexpr std::chrono::seconds kTransferPatience{60};

// The client has left, so there is nobody to tell.
struct Hangup : std::exception {};

// A client's socket, and what was received from it but not yet parsed.
struct Peer {
  Fd socket;
  std::string received;
  std::string address;
};

// In the chunked transfer encoding.
std::string as_chunk(std::string_view data);
// Closing with unread input resets the connection, and the client would lose our answer.
void linger(int socket, std::chrono::seconds patience);
// Throws Hangup if `client` fires first.
std::unique_lock<std::timed_mutex> await_lock(std::timed_mutex& mutex, pollfd client);

class Exchange {
 public:
  explicit Exchange(Peer& peer);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // The reading calls throw a Failure if the request is malformed, too large, cut short or stalled.
  void read_header();

  [[nodiscard]] const std::string& method() const { return method_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Both are empty if absent. Header names are in lower case.
  [[nodiscard]] std::string query(const std::string& name) const;
  [[nodiscard]] std::string header(const std::string& name) const;
  [[nodiscard]] const TextMap& headers() const { return headers_; }

  [[nodiscard]] const std::string& client_address() const { return peer_.address; }

  // A body of any size, which may arrive slowly.
  Source upload(std::chrono::seconds patience = kTransferPatience);
  // A body of at most `limit` bytes, which must arrive promptly.
  Source small_body(size_t limit);
  std::string read_body(size_t limit);

  void add_header(std::string_view name, std::string_view value);
  // A whole response.
  void respond(int status, std::string_view json = {});
  // From when `fd` is readable, a reader that stalls is no longer waited for. It must outlive the
  // calls to `write` and `finish`.
  void give_up_after(int fd) { source_gone_ = fd; }
  // A response in pieces; chunked if it has no length. A slow reader is waited for.
  void begin(int status, std::string_view type, std::optional<std::uint64_t> length = {});
  void write(std::string_view data);
  void finish(std::string_view last = {});

  // For passing a request on. `target` and `fields` are as they were sent.
  [[nodiscard]] std::string target() const;
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> fields() const;
  // Whether no body is left to read.
  [[nodiscard]] bool is_whole() const;
  // Answers `Expect: 100-continue`. From then on one thread may read while another writes.
  void invite_body();
  // Sends `head` as it is. `write` then frames nothing, and the connection is not used again.
  void begin_raw(int status, std::string_view head);
  // What follows the request; empty at the end.
  std::string read_raw();

  // 0 until a response has begun.
  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] bool begun() const { return status_ != 0; }
  // Whether the connection is in step for another request.
  [[nodiscard]] bool reusable() const { return finished_ && keep_alive_; }
  // For `wait_for`: fires when the client has left.
  [[nodiscard]] pollfd departure() const { return {peer_.socket.get(), POLLRDHUP, 0}; }

 private:
  struct Parser;

  void receive(Deadline deadline);
  bool parse();
  std::string_view read_some(Deadline deadline);
  std::string head(int status, std::string_view type, std::optional<std::uint64_t> length);
  [[nodiscard]] std::string framed(std::string_view data) const;
  void send(std::string_view data, bool patient) const;

  Peer& peer_;
  std::unique_ptr<Parser> parser_;
  std::string method_;
  std::string path_;
  std::string query_text_;
  // Read on first use, since a query for a sandbox's own server need not be one that we would take.
  mutable std::optional<TextMap> query_;
  TextMap headers_;
  std::string extra_headers_;
  int source_gone_ = -1;
  bool continue_owed_ = false;
  bool keep_alive_ = false;
  bool chunked_ = false;
  int status_ = 0;
  bool finished_ = false;
};

}  // namespace sandlock::e2b
