// The certificates that the caller trusts, in DER, and the files that give them to a sandbox.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace sandlock::proxy {

// From PEM files and folders of them, each once. What cannot be read adds nothing, and a key that
// shares a file with them is left behind.
std::vector<std::string> read_certificates(std::span<const std::string> paths);

std::string as_pem(std::span<const std::string> certificates);
// In the JKS format, with Java's usual password.
std::string as_java_store(std::span<const std::string> certificates);

}  // namespace sandlock::proxy
