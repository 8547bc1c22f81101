#include "base/json_shape.hpp"

#include "base/text.hpp"

namespace sandlock {

std::string json_excess(std::string_view text, size_t most_values) {
  constexpr int kDeepest = 16;
  int depth = 0;
  size_t values = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++at;
    } else if (c == '{' || c == '[') {
      if (++depth > kDeepest) return cat("is nested more than ", kDeepest, " deep");
    } else if (c == '}' || c == ']') {
      --depth;
    } else if (c == ',' && ++values > most_values) {
      return cat("has more than ", most_values, " values");
    }
  }
  return "";
}

}  // namespace sandlock
