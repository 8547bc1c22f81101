#include "e2b/http/secrets.hpp"

// OpenSSL's newer interface loads providers and resolves names, which a static program cannot.
#define OPENSSL_API_COMPAT 10101
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "e2b/wire/encoding.hpp"

namespace sandlock::e2b {

std::string sha256(const std::string& text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256_CTX state;
  if (SHA256_Init(&state) == 0 || SHA256_Update(&state, text.data(), text.size()) == 0 ||
      SHA256_Final(reinterpret_cast<unsigned char*>(digest.data()), &state) == 0) {
    throw SandboxError("OpenSSL cannot compute SHA-256");
  }
  return digest;
}

std::string random_hex(size_t bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text(2 * bytes, '\0');
  check(getentropy(text.data(), text.size()), "get random bytes");
  for (char& c : text) c = kDigits[static_cast<unsigned char>(c) % kDigits.size()];
  return text;
}

bool same_secret(std::string_view given, std::string_view secret) {
  // Digests, so that the secret's length does not show either.
  return CRYPTO_memcmp(sha256(std::string(given)).data(), sha256(std::string(secret)).data(),
                       SHA256_DIGEST_LENGTH) == 0;
}

std::string SignedAccess::signature(std::string_view token) const {
  const std::string text = to_base64(
      sha256(cat(path, ':', operation, ':', user, ':', token, expiry.empty() ? "" : ":", expiry)));
  return "v1_" + text.substr(0, text.find('='));
}

}  // namespace sandlock::e2b
