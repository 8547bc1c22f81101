#pragma once

#include <openssl/evp.h>

#include <optional>
#include <string>
#include <string_view>

namespace sandlock::proxy {

inline const unsigned char* as_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* room_in(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

inline std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(room_in(text), as_bytes(bytes), static_cast<int>(bytes.size()));
  return text;
}

// Padding may be left out.
inline std::optional<std::string> from_base64(std::string_view text) {
  std::string padded(text.substr(0, text.find_last_not_of('=') + 1));
  const size_t size = padded.size() * 3 / 4;
  padded.resize((padded.size() + 3) / 4 * 4, '=');
  std::string bytes(padded.size(), '\0');
  if (EVP_DecodeBlock(room_in(bytes), as_bytes(padded), static_cast<int>(padded.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace sandlock::proxy
