#include "e2b/wire/multipart.hpp"

#include <cstring>
#include <utility>

#include "base/text.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kLongestBoundary = 70;
constexpr size_t kPartHeaderBytes = 16U << 10U;

// Takes a quoted string off the front of `rest`.
std::string take_quoted(std::string_view& rest) {
  std::string value;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == '"') {
      rest.remove_prefix(at + 1);
      return value;
    }
    // Browsers leave backslashes alone, so one escapes only a quote or another.
    const std::string_view pair = rest.substr(at, 2);
    if (pair == "\\\"" || pair == "\\\\") ++at;
    value += rest[at];
  }
  refuse("a header has an unclosed quote");
}

// Undoes the three escapes that form encoders apply to a file name.
std::string unescape_filename(std::string name) {
  for (const auto& [code, plain] : {std::pair{"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}}) {
    for (size_t at = name.find(code); at != std::string::npos; at = name.find(code, at)) {
      name.replace(at, 3, plain);
    }
  }
  return name;
}

}  // namespace

std::string media_type(std::string_view header) {
  return lower(trim(header.substr(0, header.find(';'))));
}

std::optional<std::string> header_parameter(std::string_view header, std::string_view name) {
  for (size_t next = header.find(';'); next != std::string_view::npos; next = header.find(';')) {
    header.remove_prefix(next + 1);
    const size_t equals = header.find_first_of("=;");
    if (equals == std::string_view::npos || header[equals] == ';') continue;
    const std::string key = lower(trim(header.substr(0, equals)));
    header = trim(header.substr(equals + 1));
    std::string value = header.starts_with('"')
                            ? take_quoted(header)
                            : std::string(trim(header.substr(0, header.find(';'))));
    if (key == name) return value;
  }
  return std::nullopt;
}

MultipartReader::MultipartReader(Source source, std::string_view boundary)
    : source_(std::move(source)), delimiter_(cat("\r\n--", boundary)) {
  if (boundary.empty() || boundary.size() > kLongestBoundary) {
    refuse(cat("a multipart body needs a boundary of 1 to ", kLongestBoundary, " bytes"));
  }
}

void MultipartReader::fill() {
  const std::string_view piece = source_();
  if (piece.empty()) refuse("the multipart body ends before its closing boundary");
  buffer_.erase(0, std::exchange(used_, 0));
  buffer_ += piece;
}

std::string_view MultipartReader::read() {
  while (in_content_) {
    const std::string_view rest = unread();
    const auto* found = static_cast<const char*>(
        memmem(buffer_.data() + used_, rest.size(), delimiter_.data(), delimiter_.size()));
    if (found != nullptr) {
      const size_t size = found - rest.data();
      used_ += size + delimiter_.size();
      in_content_ = false;
      return rest.substr(0, size);
    }
    // The tail may be the start of a delimiter.
    if (rest.size() >= delimiter_.size()) {
      const size_t size = rest.size() - delimiter_.size() + 1;
      used_ += size;
      return rest.substr(0, size);
    }
    fill();
  }
  return {};
}

std::string MultipartReader::read_line(size_t& budget) {
  for (;; fill()) {
    const std::string_view window = unread().substr(0, budget);
    if (const size_t end = window.find("\r\n"); end != std::string_view::npos) {
      used_ += end + 2;
      budget -= end + 2;
      return std::string(window.substr(0, end));
    }
    if (window.size() == budget) {
      throw Failure(Code::TooLarge, cat("a part's header is over ", kPartHeaderBytes, " bytes"));
    }
  }
}

std::optional<MultipartReader::Part> MultipartReader::next_part() {
  while (in_content_) read();
  while (unread().size() < 2) fill();
  if (unread().starts_with("--")) return std::nullopt;

  size_t budget = kPartHeaderBytes;
  if (!trim(read_line(budget)).empty()) refuse("a multipart boundary is followed by other text");
  Part part;
  for (std::string line = read_line(budget); !line.empty(); line = read_line(budget)) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) refuse("a part's header has no colon");
    if (lower(line.substr(0, colon)) != "content-disposition") continue;
    part.name = header_parameter(line, "name").value_or("");
    part.filename = unescape_filename(header_parameter(line, "filename").value_or(""));
  }
  in_content_ = true;
  return part;
}

}  // namespace sandlock::e2b
