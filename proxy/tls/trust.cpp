#include "proxy/tls/trust.hpp"

#include <openssl/x509v3.h>
#include <sys/stat.h>

#include <cstdint>
#include <set>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "policy/net_rules.hpp"
#include "proxy/secrets/base64.hpp"
#include "proxy/tls/openssl.hpp"

namespace sandlock::proxy {
namespace {

constexpr off_t kLargestBundle = 16 << 20;

void add_certificates(int file, std::set<std::string>& found) {
  struct stat info{};
  if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size > kLargestBundle) return;
  const std::string text = read_all(file).value_or("");
  const Bio input = read_from(text);
  unsigned char* der = nullptr;
  long size = 0;
  while (PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509, input.get(), nullptr, nullptr) ==
         1) {
    found.emplace(reinterpret_cast<const char*>(der), size);
    OPENSSL_free(der);
  }
  ERR_clear_error();
}

void put_number(std::string& bytes, std::uint64_t number, unsigned size) {
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
}

void put_sized(std::string& bytes, std::string_view text, unsigned size_of_length) {
  put_number(bytes, text.size(), size_of_length);
  bytes += text;
}

}  // namespace

std::vector<std::string> read_certificates(std::span<const std::string> paths) {
  constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
  std::set<std::string> found;
  for (const std::string& path : paths) {
    const Fd file = open_path(path, kFlags);
    if (!file) continue;
    add_certificates(file.get(), found);
    for_each_entry(file.get(), [&](const char* name, unsigned char /*type*/) {
      add_certificates(open_at(file.get(), name, kFlags).get(), found);
    });
  }
  return {found.begin(), found.end()};
}

void trust_only(SSL_CTX* context, std::span<const std::string> certificates) {
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_security_level(context, 2);
  X509_STORE* const store = SSL_CTX_get_cert_store(context);
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  for (const std::string& der : certificates) {
    const unsigned char* bytes = as_bytes(der);
    const Certificate parsed(d2i_X509(nullptr, &bytes, static_cast<long>(der.size())));
    if (parsed) X509_STORE_add_cert(store, parsed.get());
  }
  ERR_clear_error();
}

bool expect_host(SSL* ssl, const std::string& host) {
  if (IpAddress::parse(host)) {
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1;
  }
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return SSL_set1_host(ssl, host.c_str()) == 1 && SSL_set_tlsext_host_name(ssl, host.c_str()) == 1;
}

std::string as_pem(std::span<const std::string> certificates) {
  constexpr size_t kBytesInLine = 48;
  std::string text;
  for (const std::string_view der : certificates) {
    text += "-----BEGIN CERTIFICATE-----\n";
    for (size_t at = 0; at < der.size(); at += kBytesInLine) {
      text += to_base64(der.substr(at, kBytesInLine)) + '\n';
    }
    text += "-----END CERTIFICATE-----\n";
  }
  return text;
}

// OpenSSL before 3.2 cannot mark a certificate in PKCS #12 as one that Java should trust.
std::string as_java_store(std::span<const std::string> certificates) {
  constexpr std::uint32_t kMagic = 0xfeedfeed;
  constexpr std::uint32_t kFormat = 2;
  constexpr std::uint32_t kTrustedEntry = 2;
  std::string store;
  put_number(store, kMagic, 4);
  put_number(store, kFormat, 4);
  put_number(store, certificates.size(), 4);
  for (size_t alias = 0; alias < certificates.size(); ++alias) {
    put_number(store, kTrustedEntry, 4);
    put_sized(store, cat(alias), 2);
    put_number(store, 0, 8);  // its date
    put_sized(store, "X.509", 2);
    put_sized(store, certificates[alias], 4);
  }
  // The format ends in a digest of the password in UTF-16, a fixed phrase, and all of the above.
  std::string digested;
  for (const char letter : std::string_view("changeit")) put_number(digested, letter, 2);
  digested += "Mighty Aphrodite" + store;
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  SHA1(as_bytes(digested), digested.size(), room_in(digest));
  return store + digest;
}

}  // namespace sandlock::proxy
