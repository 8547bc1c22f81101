#include "proxy/http/http1_reader.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/version.hpp>

#include "base/text.hpp"
#include "policy/http_rules.hpp"
#include "proxy/http/limits.hpp"

namespace sandlock::proxy {

namespace beast = boost::beast;

class Http1Reader::Parser {
 public:
  Parser() = default;
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  virtual ~Parser() = default;

  // Returns how much it has used.
  virtual size_t feed(std::string_view bytes) = 0;

  Head head;
  std::string body;
  bool done = false;
  bool is_chunked = false;
  bool needs_end = false;
};

namespace {

template <bool kIsRequest>
class BeastParser final : public Http1Reader::Parser, beast::http::basic_parser<kIsRequest> {
 public:
  explicit BeastParser(bool has_no_body) {
    this->header_limit(2 * kLongestHead);  // the reader's own comes first
    this->body_limit(UINT64_MAX);
    this->skip(has_no_body);
  }

  size_t feed(std::string_view bytes) override {
    Error error;
    const size_t used = this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
    if (error && error != beast::http::error::need_more) throw Malformed{.why = error.message()};
    done = this->is_done();
    if (this->is_header_done()) {
      is_chunked = this->chunked();
      needs_end = this->need_eof();
    }
    return used;
  }

 private:
  using Error = beast::error_code;
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       Error& /*error*/) override {
    head = {.method = method, .target = target, .is_http_1_0 = version == 10};
  }
  void on_response_impl(int status, Text reason, int version, Error& /*error*/) override {
    head = {
        .status = static_cast<unsigned>(status), .reason = reason, .is_http_1_0 = version == 10};
  }
  void on_field_impl(beast::http::field /*field*/, Text name, Text value,
                     Error& /*error*/) override {
    if (!this->is_header_done()) head.fields.push_back({name, value});
  }
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(beast::http::field /*field*/, Text /*name*/, Text /*value*/,
                             Error& /*error*/) override {}
#endif
  size_t on_body_impl(Text piece, Error& /*error*/) override {
    body.append(piece.data(), piece.size());
    return piece.size();
  }
  size_t on_chunk_body_impl(std::uint64_t /*left*/, Text piece, Error& error) override {
    return on_body_impl(piece, error);
  }
  void on_header_impl(Error& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*size*/,
                         Error& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, Text /*extensions*/,
                            Error& /*error*/) override {}
  void on_finish_impl(Error& /*error*/) override {}
};

// Clients accept a bare line feed, and a status with no space after it. Beast does not.
void mend_response(std::string& head) {
  std::string mended;
  for (const char letter : head) {
    if (letter == '\n' && !mended.ends_with('\r')) mended += '\r';
    mended += letter;
  }
  constexpr size_t kBareStatus = std::string_view("HTTP/1.1 200").size();
  if (mended.find('\r') == kBareStatus) mended.insert(kBareStatus, " ");
  head = std::move(mended);
}

}  // namespace

Http1Reader::Http1Reader(Kind kind) : kind_(kind) {
  if (kind == Kind::Request) {
    parser_ = std::make_unique<BeastParser<true>>(false);
  } else {
    parser_ = std::make_unique<BeastParser<false>>(kind == Kind::ResponseWithoutBody);
  }
}

Http1Reader::~Http1Reader() = default;

// 0 if it has not come yet.
size_t Http1Reader::find_end_of_head(const std::string& input) {
  for (; scanned_ < input.size(); ++scanned_) {
    if (scanned_ == kLongestHead) {
      throw Malformed{kHeadTooLong, cat("its head is longer than ", kLongestHead, " bytes")};
    }
    const std::string_view seen(input.data(), scanned_ + 1);
    if (scanned_ == 0 && !is_http_token(seen)) throw Malformed{.why = "it is not HTTP"};
    if (seen.ends_with("\n\r\n")) return seen.size();
    if (kind_ != Kind::Request && seen.ends_with("\n\n")) return seen.size();
    if (kind_ != Kind::Request) continue;
    if (seen.ends_with('\n') && !seen.ends_with("\r\n")) {
      throw Malformed{.why = "a line ends in a bare line feed"};
    }
    if (seen.ends_with("\n ") || seen.ends_with("\n\t")) {
      throw Malformed{.why = "a header is folded over two lines"};
    }
  }
  return 0;
}

void Http1Reader::require_one_framing() {
  Head& read = head();
  const std::vector<std::string> lengths = read.list("Content-Length");
  const std::vector<std::string> codings = read.list("Transfer-Encoding");
  const auto length = lengths.empty() ? std::nullopt : to_number<std::uint64_t>(lengths.front());
  const bool is_plain_length = length && (lengths.size() == 1 || kind_ != Kind::Request);
  const bool is_plain_coding = codings == std::vector<std::string>{"chunked"} && !read.is_http_1_0;
  if ((!lengths.empty() && (!is_plain_length || !codings.empty())) ||
      (!codings.empty() && !is_plain_coding)) {
    throw Malformed{.why = "its Content-Length or Transfer-Encoding can be read in two ways"};
  }
  if (length) read.set("Content-Length", cat(*length));
  if (is_plain_coding) read.set("Transfer-Encoding", "chunked");
}

bool Http1Reader::read_head(std::string& input) {
  // Some clients end a body with a line of their own.
  while (scanned_ == 0 && input.starts_with("\r\n")) input.erase(0, 2);
  const size_t size = input == "\r" ? 0 : find_end_of_head(input);
  if (size == 0) return false;
  std::string text = input.substr(0, size);
  input.erase(0, size);
  if (kind_ != Kind::Request) mend_response(text);
  if (parser_->feed(text) != text.size()) throw Malformed{.why = "its head is cut short"};
  require_one_framing();
  return true;
}

Head& Http1Reader::head() {
  return parser_->head;
}

std::string Http1Reader::read_body(std::string& input) {
  std::string_view rest = input;
  while (!rest.empty() && !is_done()) {
    const size_t used = parser_->feed(rest);
    if (used == 0) break;
    rest.remove_prefix(used);
  }
  if (!is_done() && rest.size() > kLongestHead) {
    throw Malformed{.why = "a chunk's header or a trailer is too long"};
  }
  input.erase(0, input.size() - rest.size());
  return std::exchange(parser_->body, {});
}

bool Http1Reader::is_done() const {
  return parser_->done;
}

bool Http1Reader::is_chunked() const {
  return parser_->is_chunked;
}

bool Http1Reader::ends_with_connection() const {
  return parser_->needs_end;
}

}  // namespace sandlock::proxy
