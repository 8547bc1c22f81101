// Keys, tokens and signed URLs.
#pragma once

#include <string>
#include <string_view>

namespace sandlock::e2b {

std::string sha256(const std::string& text);
std::string random_hex(size_t bytes);
// Takes the same time wherever the two differ.
bool same_secret(std::string_view given, std::string_view secret);

// What the signature of a file URL covers, beside the sandbox's token.
struct SignedAccess {
  std::string path;
  std::string operation;  // "read" or "write"
  std::string user;
  std::string expiry;  // Unix seconds; empty for never

  [[nodiscard]] std::string signature(std::string_view token) const;
};

}  // namespace sandlock::e2b
