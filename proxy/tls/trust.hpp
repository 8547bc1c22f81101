// The certificates that the caller trusts, in DER, and the files that give them to a sandbox.
#pragma once

#include <openssl/ssl.h>

#include <span>
#include <string>
#include <vector>

namespace sandlock::proxy {

// From PEM files and folders of them, each once. What cannot be read adds nothing, and a key that
// shares a file with them is left behind.
std::vector<std::string> read_certificates(std::span<const std::string> paths);

// For a client: its servers need one of these behind them, and the name that `expect_host` gives.
void trust_only(SSL_CTX* context, std::span<const std::string> certificates);
bool expect_host(SSL* ssl, const std::string& host);

std::string as_pem(std::span<const std::string> certificates);
// In the JKS format, with Java's usual password.
std::string as_java_store(std::span<const std::string> certificates);

}  // namespace sandlock::proxy
