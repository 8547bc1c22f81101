// The URLs that a registry sends us to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sandlock::puller {

struct Url {
  bool is_secure = true;
  std::string host;  // with no brackets
  std::uint16_t port = 0;
  std::string target = "/";
  std::string login;  // USER:PASSWORD

  // Nothing unless it is an http or https URL that can stand in a request as it is.
  static std::optional<Url> parse(std::string_view text);
  // Where a Location leads from here.
  [[nodiscard]] std::optional<Url> follow(std::string_view location) const;

  [[nodiscard]] std::string host_and_port() const;
  // The same, with no port that goes without saying.
  [[nodiscard]] std::string authority() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool has_origin_of(const Url& other) const {
    return is_secure == other.is_secure && host == other.host && port == other.port;
  }
};

std::string percent_encoded(std::string_view text);

}  // namespace sandlock::puller
