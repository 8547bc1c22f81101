#include "e2b/http/gunzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>

#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

class Inflater {
 public:
  explicit Inflater(Source source) : source_(std::move(source)) {
    constexpr int kGzipOnly = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::string_view read() {
    stream_.next_out = reinterpret_cast<Bytef*>(output_.data());
    stream_.avail_out = output_.size();
    while (stream_.avail_out == output_.size()) {
      // The checksum comes last, so input runs out only after all output has been taken.
      if (stream_.avail_in == 0) {
        const std::string_view piece = source_();
        if (piece.empty() && !whole_) refuse("the gzip body is cut short");
        if (piece.empty()) break;
        stream_.next_in = reinterpret_cast<const Bytef*>(piece.data());
        stream_.avail_in = piece.size();
      }
      if (whole_) inflateReset(&stream_);  // another member follows
      const int result = inflate(&stream_, Z_NO_FLUSH);
      if (result != Z_OK && result != Z_STREAM_END) refuse("the body is not valid gzip");
      whole_ = result == Z_STREAM_END;
    }
    return {output_.data(), output_.size() - stream_.avail_out};
  }

 private:
  Source source_;
  z_stream stream_{};
  bool whole_ = false;
  std::array<char, 128U << 10U> output_{};
};

}  // namespace

Source gunzip(Source compressed) {
  return
      [inflater = std::make_shared<Inflater>(std::move(compressed))] { return inflater->read(); };
}

}  // namespace sandlock::e2b
