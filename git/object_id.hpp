// The names that git gives to file contents. OpenSSL would slow the start of every run.
#pragma once

#include <string>
#include <string_view>

namespace sandlock::git {

inline constexpr size_t kSha1Size = 20;
inline constexpr size_t kSha256Size = 32;

// In bytes, not in hexadecimal. `size` is one of those above.
std::string blob_id(std::string_view content, size_t size);

}  // namespace sandlock::git
