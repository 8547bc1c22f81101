// multipart/form-data, read in constant memory. Bad input throws a Failure.
#pragma once

#include <optional>
#include <string>

#include "e2b/wire/source.hpp"

namespace sandlock::e2b {

// The "text/plain" of "Text/Plain; charset=utf-8".
std::string media_type(std::string_view header);
// The "utf-8" of the same, for the name "charset".
std::optional<std::string> header_parameter(std::string_view header, std::string_view name);

class MultipartReader {
 public:
  struct Part {
    std::string name;
    std::string filename;
  };

  MultipartReader(Source source, std::string_view boundary);

  // Skips what is left of the current part. Nothing after the last one.
  std::optional<Part> next_part();
  // The current part's content, as a Source gives it.
  std::string_view read();

 private:
  [[nodiscard]] std::string_view unread() const { return std::string_view(buffer_).substr(used_); }
  void fill();
  std::string read_line(size_t& budget);

  Source source_;
  std::string delimiter_;
  // The first delimiter need not follow a line break, so one is supplied.
  std::string buffer_ = "\r\n";
  size_t used_ = 0;
  bool in_content_ = true;  // the preamble counts as content
};

}  // namespace sandlock::e2b
