#include "puller/fetch/url.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace sandlock::puller {
namespace {

std::uint16_t usual_port(bool is_secure) {
  return is_secure ? 443 : 80;
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte =
        text[at] == '%' ? to_number<unsigned char>(text.substr(at + 1, 2), 16) : std::nullopt;
    plain += byte ? static_cast<char>(*byte) : text[at];
    if (byte) at += 2;
  }
  return plain;
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  const std::string scheme = lower(text.substr(0, text.find("://")));
  const auto is_plain = [](unsigned char letter) { return letter > ' ' && letter <= '~'; };
  if ((scheme != "http" && scheme != "https") || scheme.size() == text.size() ||
      !std::ranges::all_of(text, is_plain)) {
    return std::nullopt;
  }
  Url url{.is_secure = scheme == "https"};
  text = text.substr(0, text.find('#')).substr(scheme.size() + 3);
  std::string_view place = text.substr(0, text.find_first_of("/?"));
  text.remove_prefix(place.size());
  url.target = cat(text.starts_with('/') ? "" : "/", text);
  if (const size_t at = place.rfind('@'); at != std::string_view::npos) {
    url.login = percent_decoded(place.substr(0, at));
    place.remove_prefix(at + 1);
  }
  url.port = usual_port(url.is_secure);
  if (const size_t colon = place.rfind(':');
      colon != std::string_view::npos && !place.ends_with(']')) {
    url.port = to_number<std::uint16_t>(place.substr(colon + 1)).value_or(0);
    place = place.substr(0, colon);
  }
  if (place.starts_with('[') && place.ends_with(']')) place = place.substr(1, place.size() - 2);
  url.host = lower(place);
  if (url.host.empty() || url.port == 0) return std::nullopt;
  return url;
}

std::optional<Url> Url::follow(std::string_view location) const {
  const std::string scheme = is_secure ? "https:" : "http:";
  if (location.starts_with("//")) return parse(cat(scheme, location));
  if (location.starts_with('/')) return parse(cat(scheme, "//", authority(), location));
  if (location.find("://") < location.find('?')) return parse(location);
  const std::string path = target.substr(0, target.find('?'));
  return parse(cat(scheme, "//", authority(), path.substr(0, path.rfind('/') + 1), location));
}

std::string Url::host_and_port() const {
  return cat(host.find(':') == std::string::npos ? host : cat('[', host, ']'), ':', port);
}

std::string Url::authority() const {
  const std::string whole = host_and_port();
  return port == usual_port(is_secure) ? whole.substr(0, whole.rfind(':')) : whole;
}

bool Url::is_loopback() const {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &address) == 1);
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
                          std::string_view("-._~").find(letter) != std::string_view::npos;
    encoded += is_plain ? cat(letter) : '%' + to_hex({&letter, 1});
  }
  return encoded;
}

}  // namespace sandlock::puller
