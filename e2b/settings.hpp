// What `sandlock serve` was given.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sandlock/policy.hpp"

namespace sandlock::e2b {

struct Settings {
  Policy policy;
  std::string host = "127.0.0.1";
  std::uint16_t port = 0;
  std::string domain;
  std::string key_file;
  std::string tls_certificate;
  std::string tls_key;
  std::string access_log;
  std::vector<std::string> templates;
  bool prepares = false;
  std::string program;  // sandlock itself
};

// From cli/serve_command.cpp. Throws PolicyError.
Settings read_settings(std::string_view descriptor);
// From the file, the environment or chance. Throws.
std::string choose_key(const Settings& settings);

inline constexpr const char* kKeyVariable = "E2B_API_KEY";

}  // namespace sandlock::e2b
