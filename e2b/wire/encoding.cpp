#include "e2b/wire/encoding.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/text.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::uint8_t kNoDigit = 64;

constexpr auto kDigitValues = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(kNoDigit);
  for (size_t at = 0; at < kDigits.size(); ++at) values.at(kDigits[at]) = at;
  values['-'] = values['+'];
  values['_'] = values['/'];
  return values;
}();

constexpr const char* kToTheSecond = "%Y-%m-%dT%H:%M:%S";

std::string form_decode(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return percent_decode(spaced);
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  char* out = text.data();
  unsigned held = 0;
  unsigned bits = 0;
  for (const char byte : bytes) {
    held = held << 8U | static_cast<unsigned char>(byte);
    for (bits += 8; bits >= 6; bits -= 6) *out++ = kDigits[held >> (bits - 6) & 63U];
  }
  if (bits > 0) *out = kDigits[held << (6 - bits) & 63U];
  return text;
}

std::string from_base64(std::string_view text) {
  for (int pad = 0; pad < 2 && text.ends_with('='); ++pad) text.remove_suffix(1);
  std::string bytes;
  unsigned held = 0;
  unsigned bits = 0;
  for (const char digit : text) {
    const std::uint8_t value = kDigitValues.at(static_cast<unsigned char>(digit));
    if (value == kNoDigit || text.size() % 4 == 1) refuse("a value is not base64");
    held = held << 6U | value;
    bits += 6;
    if (bits >= 8) {
      bits -= 8;
      bytes += static_cast<char>(held >> bits);
    }
  }
  return bytes;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char& c : text) {
    const bool is_plain =
        std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '.' || c == '-' || c == '_';
    encoded += is_plain ? cat(c) : '%' + to_hex({&c, 1});
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      plain += text[at];
      continue;
    }
    const auto byte = to_number<unsigned char>(text.substr(at + 1, 2), 16);
    if (!byte || at + 2 >= text.size()) refuse("the URL has a '%' without two hex digits");
    plain += static_cast<char>(*byte);
    at += 2;
  }
  return plain;
}

TextMap parse_query(std::string_view text) {
  TextMap values;
  for (const std::string_view pair : split(text, '&')) {
    if (pair.empty()) continue;
    const size_t equals = std::min(pair.find('='), pair.size());
    const std::string name = form_decode(pair.substr(0, equals));
    const std::string_view value = pair.substr(std::min(equals + 1, pair.size()));
    if (!values.emplace(name, form_decode(value)).second) {
      refuse(cat("the query gives ", quote(name), " twice"));
    }
  }
  return values;
}

Time time_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

std::string format_time(Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const time_t whole = seconds.time_since_epoch().count();
  tm parts{};
  gmtime_r(&whole, &parts);
  std::array<char, 64> text{};
  const size_t size = strftime(text.data(), text.size(), kToTheSecond, &parts);
  const std::string fraction = cat(1000 + (time - seconds).count()).substr(1);
  return cat(std::string_view(text.data(), size), '.', fraction, 'Z');
}

Time parse_time(const std::string& text) {
  const auto malformed = [&] { refuse(quote(text) + " is not a time like 2030-01-31T12:00:00Z"); };
  tm parts{};
  const char* rest = strptime(text.c_str(), kToTheSecond, &parts);
  if (rest == nullptr) malformed();
  Time time{std::chrono::seconds(timegm(&parts))};
  if (*rest == '.') {
    ++rest;
    for (int scale = 100; *rest >= '0' && *rest <= '9'; scale /= 10, ++rest) {
      time += std::chrono::milliseconds((*rest - '0') * scale);
    }
  }
  rest = strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') malformed();
  return time - std::chrono::seconds(parts.tm_gmtoff);
}

}  // namespace sandlock::e2b
