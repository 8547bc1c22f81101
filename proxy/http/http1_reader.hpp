// One HTTP/1 message, taken apart as it arrives.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "proxy/http/head.hpp"

namespace sandlock::proxy {

// The message never quotes what was read.
struct Malformed {
  unsigned status = kBadRequest;
  std::string why;
};

// Its functions take what they have read out of `input`, and throw Malformed.
class Http1Reader {
 public:
  enum class Kind : std::uint8_t { Request, Response, ResponseWithoutBody };

  explicit Http1Reader(Kind kind);
  Http1Reader(const Http1Reader&) = delete;
  Http1Reader& operator=(const Http1Reader&) = delete;
  ~Http1Reader();

  // False until all of it is there. It then frames its body in just one way.
  bool read_head(std::string& input);
  [[nodiscard]] Head& head();
  // Without its framing. Trailers are dropped.
  std::string read_body(std::string& input);

  [[nodiscard]] bool is_done() const;
  [[nodiscard]] bool is_chunked() const;
  [[nodiscard]] bool ends_with_connection() const;

  class Parser;

 private:
  size_t find_end_of_head(const std::string& input);
  void require_one_framing();

  Kind kind_;
  std::unique_ptr<Parser> parser_;
  size_t scanned_ = 0;
};

}  // namespace sandlock::proxy
