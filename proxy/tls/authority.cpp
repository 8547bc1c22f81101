#include "proxy/tls/authority.hpp"

#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "policy/net_rules.hpp"
#include "proxy/secrets/base64.hpp"

namespace sandlock::proxy {
namespace {

constexpr long kDay = 24L * 60 * 60;
constexpr long kLifetime = 30 * kDay;
constexpr size_t kMostLeaves = 256;
constexpr size_t kLongestCommonName = 64;

PrivateKey make_key() {
  PrivateKey key(EVP_EC_gen("P-256"));
  require_ssl(key != nullptr, "make a key");
  return key;
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  require_ssl(RAND_bytes(reinterpret_cast<unsigned char*>(&number), sizeof number) == 1,
              "get random bytes");
  return number;
}

Certificate begin_certificate(const std::string& name, EVP_PKEY* key) {
  Certificate made(X509_new());
  X509* raw = made.get();
  // It is dated back, since the clock may be set back.
  require_ssl(made && X509_set_version(raw, X509_VERSION_3) == 1 &&
                  ASN1_INTEGER_set_uint64(X509_get_serialNumber(raw), random_number() | 1U) == 1 &&
                  X509_gmtime_adj(X509_getm_notBefore(raw), -kDay) != nullptr &&
                  X509_gmtime_adj(X509_getm_notAfter(raw), kLifetime) != nullptr &&
                  X509_NAME_add_entry_by_txt(X509_get_subject_name(raw), "CN", MBSTRING_ASC,
                                             as_bytes(name), -1, -1, 0) == 1 &&
                  X509_set_pubkey(raw, key) == 1,
              "make a certificate");
  return made;
}

using Extensions = std::initializer_list<std::pair<int, std::string>>;

void sign_certificate(X509* subject, const Extensions& extensions, X509* issuer, EVP_PKEY* key) {
  require_ssl(X509_set_issuer_name(subject, X509_get_subject_name(issuer)) == 1, "name an issuer");
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, subject, nullptr, nullptr, 0);
  for (const auto& [kind, text] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> made(
        X509V3_EXT_conf_nid(nullptr, &context, kind, text.c_str()));
    require_ssl(made && X509_add_ext(subject, made.get(), -1) == 1, "extend a certificate");
  }
  const bool has_own_digest = EVP_PKEY_is_a(key, "ED25519") + EVP_PKEY_is_a(key, "ED448") > 0;
  require_ssl(X509_sign(subject, key, has_own_digest ? nullptr : EVP_sha256()) > 0,
              "sign a certificate");
}

}  // namespace

Authority::Authority()
    : key_(make_key()),
      certificate_(begin_certificate(cat("sandlock ", random_number()), key_.get())),
      is_ours_(true),
      leaf_key_(make_key()) {
  sign_certificate(certificate_.get(),
                   {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                    {NID_key_usage, "critical,keyCertSign,cRLSign"},
                    {NID_subject_key_identifier, "hash"}},
                   certificate_.get(), key_.get());
}

Authority::Authority(std::string_view certificate, std::string_view key) : leaf_key_(make_key()) {
  const auto no_password = [](char*, int, int, void*) { return -1; };
  certificate_.reset(
      PEM_read_bio_X509(read_from(certificate).get(), nullptr, no_password, nullptr));
  if (!certificate_ || X509_check_ca(certificate_.get()) == 0) {
    throw SandboxError("--http-ca must be the certificate of an authority, in PEM");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(certificate_.get())) < 0) {
    throw SandboxError("the certificate of --http-ca has expired; make another");
  }
  key_.reset(PEM_read_bio_PrivateKey(read_from(key).get(), nullptr, no_password, nullptr));
  if (!key_ || X509_check_private_key(certificate_.get(), key_.get()) != 1) {
    throw SandboxError("--http-key must be the key of --http-ca, in PEM and with no password");
  }
}

std::string Authority::der() const {
  std::string bytes(std::max(i2d_X509(certificate_.get(), nullptr), 0), '\0');
  unsigned char* room = room_in(bytes);
  require_ssl(i2d_X509(certificate_.get(), &room) > 0, "write a certificate");
  return bytes;
}

Certificate Authority::issue(const std::string& host) const {
  Certificate leaf = begin_certificate(host.substr(0, kLongestCommonName), leaf_key_.get());
  sign_certificate(leaf.get(),
                   {{NID_basic_constraints, "critical,CA:FALSE"},
                    {NID_key_usage, "critical,digitalSignature"},
                    {NID_ext_key_usage, "serverAuth"},
                    {NID_subject_alt_name, cat(IpAddress::parse(host) ? "IP:" : "DNS:", host)},
                    {NID_authority_key_identifier, "keyid,issuer"}},
                   certificate_.get(), key_.get());
  return leaf;
}

void Authority::impersonate(SSL* server, const std::string& host) const {
  const std::lock_guard lock(mutex_);
  if (leaves_.size() >= kMostLeaves) leaves_.clear();
  Certificate& leaf = leaves_[host];
  if (!leaf) leaf = issue(host);
  // The user's authority may be an intermediate one.
  require_ssl(SSL_use_certificate(server, leaf.get()) == 1 &&
                  SSL_use_PrivateKey(server, leaf_key_.get()) == 1 &&
                  SSL_clear_chain_certs(server) == 1 &&
                  (is_ours_ || SSL_add1_chain_cert(server, certificate_.get()) == 1),
              "use a certificate");
}

}  // namespace sandlock::proxy
