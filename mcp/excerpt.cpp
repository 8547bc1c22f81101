#include "mcp/excerpt.hpp"

#include "base/text.hpp"

namespace sandlock::mcp {
namespace {

constexpr size_t kHeadBytes = kMostShown / 3;
constexpr size_t kTailBytes = kMostShown - kHeadBytes;

bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U;
}

std::string escape_lines(std::string_view text) {
  std::string shown;
  for (size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos;) {
    shown += escape(text.substr(0, end)) + text[end];
    text.remove_prefix(end + 1);
  }
  return shown + escape(text);
}

std::string_view last_characters(std::string_view text, size_t size) {
  size_t first = text.size() - std::min(size, text.size());
  while (first < text.size() && continues_character(text[first])) ++first;
  return text.substr(first);
}

}  // namespace

std::string_view whole_characters(std::string_view text, size_t size) {
  if (text.size() <= size) return text;
  while (size > 0 && continues_character(text[size])) --size;
  return text.substr(0, size);
}

void Excerpt::add(std::string_view bytes) {
  total_ += bytes.size();
  head_ += bytes.substr(0, kMostShown - head_.size());
  tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), kMostShown));
  if (tail_.size() > 2 * kMostShown) tail_.erase(0, tail_.size() - kMostShown);
}

std::string Excerpt::text() const {
  std::string head = escape_lines(head_);
  if (total_ == head_.size() && head.size() <= kMostShown) return head;
  return cat(whole_characters(head, kHeadBytes), "\n[cut: this is the start and the end of ",
             total_, " bytes]\n", last_characters(escape_lines(tail_), kTailBytes));
}

std::string excerpt_of(std::string_view bytes) {
  Excerpt excerpt;
  excerpt.add(bytes);
  return excerpt.text();
}

}  // namespace sandlock::mcp
