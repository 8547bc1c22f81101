// Text of any length from the sandbox, made fit for a model's context.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sandlock::mcp {

// The most of the sandbox's text that one answer holds.
inline constexpr size_t kMostShown = 30'000;

// Keeps the start and the end, since that is where a build has its errors.
class Excerpt {
 public:
  void add(std::string_view bytes);
  // Escaped, but for tabs and newlines. It says where it was cut.
  [[nodiscard]] std::string text() const;

 private:
  std::string head_;
  std::string tail_;
  std::uint64_t total_ = 0;
};

std::string excerpt_of(std::string_view bytes);
// At most `size` bytes of it, with no character cut in two.
std::string_view whole_characters(std::string_view text, size_t size);

}  // namespace sandlock::mcp
