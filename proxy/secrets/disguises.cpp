#include "proxy/secrets/disguises.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "proxy/secrets/base64.hpp"

namespace sandlock::proxy {
namespace {

struct UrlEncoder {
  std::string_view kept;  // besides letters and digits
  bool has_plus_for_space = false;
  bool has_small_digits = false;
};

constexpr auto kUrlEncoders = std::to_array<UrlEncoder>({
    {"-._~"},               // RFC 3986
    {"-._~", false, true},  // the same, in small letters
    {"-._~/"},              // Python's quote
    {"-._~", true},         // its quote_plus, and Go
    {"-._~!'()*"},          // encodeURIComponent
    {"-._*", true},         // a form, as browsers and Java write it
    {"-._", true},          // PHP
});

struct JsonEncoder {
  std::string_view by_backslash;
  std::string_view by_code;
  bool has_small_digits = true;
};

constexpr auto kJsonEncoders = std::to_array<JsonEncoder>({
    {R"("\)", ""},                  // most
    {R"("\/)", ""},                 // PHP
    {R"("\)", "<>&"},               // Go and Rails
    {R"("\)", "<>&='"},             // Gson
    {R"(\)", R"("<>&'+`)", false},  // .NET
});

bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

std::string digits_of(char letter, bool is_small) {
  std::string digits = to_hex({&letter, 1});
  if (!is_small) std::ranges::transform(digits, digits.begin(), ::toupper);
  return digits;
}

std::string escaped_by(const UrlEncoder& encoder, std::string_view value) {
  std::string text;
  for (const char letter : value) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || is_among(letter, encoder.kept)) {
      text += letter;
    } else if (letter == ' ' && encoder.has_plus_for_space) {
      text += '+';
    } else {
      text += '%' + digits_of(letter, encoder.has_small_digits);
    }
  }
  return text;
}

std::string escaped_by(const JsonEncoder& encoder, std::string_view value) {
  std::string text;
  for (const char letter : value) {
    if (is_among(letter, encoder.by_code)) {
      text += "\\u00" + digits_of(letter, encoder.has_small_digits);
    } else {
      text += cat(is_among(letter, encoder.by_backslash) ? "\\" : "", letter);
    }
  }
  return text;
}

// The letters of base64 that `text` alone decides, when it follows `offset` other bytes.
std::string base64_core(const std::string& text, size_t offset) {
  const size_t first = (offset * 8 + 5) / 6;
  return to_base64(std::string(offset, ' ') + text)
      .substr(first, (offset + text.size()) * 8 / 6 - first);
}

std::string in_url_alphabet(std::string base64) {
  std::ranges::replace(base64, '+', '-');
  std::ranges::replace(base64, '/', '_');
  return base64;
}

}  // namespace

std::vector<Disguise> disguises_for(const std::string& value, const std::string& placeholder) {
  // A value that short would be found in any text.
  if (value.size() != placeholder.size()) return {};
  std::vector<Disguise> disguises;
  const auto add = [&](const std::string& real, std::string shown) {
    shown.resize(real.size(), '_');
    if (std::ranges::count(disguises, real, &Disguise::real) == 0)
      disguises.push_back({real, shown});
  };
  add(value, placeholder);
  for (const UrlEncoder& encoder : kUrlEncoders) add(escaped_by(encoder, value), placeholder);
  for (const JsonEncoder& encoder : kJsonEncoders) add(escaped_by(encoder, value), placeholder);
  for (const size_t offset : {0, 1, 2}) {
    const std::string real = base64_core(value, offset);
    const std::string shown = base64_core(placeholder, offset);
    add(real, shown);
    add(in_url_alphabet(real), in_url_alphabet(shown));
  }
  return disguises;
}

void add_half_masked(std::vector<Disguise>& disguises) {
  const std::vector<Disguise> whole = disguises;
  for (const Disguise& outer : whole) {
    std::string left = outer.real;
    for (const Disguise& inner : whole) {
      if (inner.real.size() < left.size()) mask(left, std::span(&inner, 1));
    }
    if (left != outer.real) disguises.push_back({left, outer.shown});
  }
}

}  // namespace sandlock::proxy
