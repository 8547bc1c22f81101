// The path of an HTTP request, as rules judge it.
#pragma once

#include <string>
#include <string_view>

namespace sandlock {

// Servers differ in how far they decode a path, so it has two readings.
struct HttpPath {
  std::string exact;  // as RFC 3986 normalises it, with no repeated slash; this one is sent
  std::string loose;  // with every escape decoded, and no ";parameters"

  // `text` has no query. Throws PolicyError if servers could disagree on where it leads.
  static HttpPath parse(std::string_view text);
};

// Escapes every byte but letters, digits and "-._~".
std::string percent_encode(std::string_view text);
// Leaves a '%' that starts no escape as it is.
std::string percent_decode(std::string_view text);

}  // namespace sandlock
