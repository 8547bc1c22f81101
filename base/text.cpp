#include "base/text.hpp"

#include <sys/random.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <utility>

#include "base/error.hpp"

namespace sandlock {
namespace {

constexpr std::string_view kSpace = " \t\r\n\v\f";

struct Character {
  char32_t code = 0;
  size_t size = 0;  // 0 if the bytes are not UTF-8
};

Character decode(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return {};
  const size_t size = 2U + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (text.size() < size) return {};
  char32_t code = lead & (0x7fU >> size);
  for (const unsigned char byte : text.substr(1, size - 1)) {
    if ((byte & 0xc0U) != 0x80) return {};
    code = code << 6U | (byte & 0x3fU);
  }
  const bool overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
  if (overlong || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return {code, size};
}

bool is_harmless(char32_t code) {
  return code >= 0x20 && (code < 0x7f || code > 0x9f) && (code < 0x2028 || code > 0x202e) &&
         (code < 0x2066 || code > 0x2069);
}

// Swapping two neighbours counts as one edit, being the commonest slip.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> before_last = std::exchange(last, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), last[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> pieces;
  for (size_t at = text.find_first_not_of(kSpace); at != std::string_view::npos;) {
    const size_t end = text.find_first_of(kSpace, at);
    pieces.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(kSpace, end);
  }
  return pieces;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string out;
  for (const std::string& part : parts) {
    if (&part != parts.data()) out += separator;
    out += part;
  }
  return out;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex += {kDigits[byte >> 4U], kDigits[byte & 15U]};
  return hex;
}

std::string random_letters(size_t count) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::string text(count, '\0');
  for (size_t done = 0; done < count;) {
    done +=
        check(retry([&] { return getrandom(&text[done], count - done, 0); }), "get random bytes");
  }
  for (char& letter : text) letter = kLetters[static_cast<unsigned char>(letter) % kLetters.size()];
  return text;
}

std::string utc_text(std::time_t seconds) {
  std::tm parts{};
  std::array<char, 32> text{};
  if (gmtime_r(&seconds, &parts) != nullptr) strftime(text.data(), text.size(), "%FT%TZ", &parts);
  return text.data();
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& letter : out) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return out;
}

void append_utf8(std::string& out, std::uint32_t code) {
  const unsigned more =
      (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  constexpr std::array<unsigned, 4> kLeads{0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(kLeads.at(more) | code >> (6 * more));
  for (unsigned at = more; at-- > 0;) out += static_cast<char>(0x80U | (code >> (6 * at) & 0x3fU));
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t size = decode(text).size;
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

std::string escape(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const auto [code, size] = decode(text);
    if (size != 0 && is_harmless(code)) {
      out += text.substr(0, size);
      text.remove_prefix(size);
    } else {
      const auto byte = static_cast<unsigned char>(text.front());
      out += cat("\\x", kDigits[byte >> 4U], kDigits[byte & 15U]);
      text.remove_prefix(1);
    }
  }
  return out;
}

std::string octal_escape(unsigned char byte) {
  return cat('\\', byte >> 6U, (byte >> 3U) & 7U, byte & 7U);
}

std::string quote(std::string_view text) {
  return cat('\'', escape(text), '\'');
}

std::string shell_quote(std::string_view text) {
  const auto plain = [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) ||
           std::string_view("_-+:,./@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  const bool printable = escape(text) == text;
  std::string body;
  for (const char letter : text) {
    if (letter == '\'') {
      body += printable ? "'\\''" : "\\'";
    } else {
      body.append(letter == '\\' && !printable ? 2 : 1, letter);
    }
  }
  return cat(printable ? "'" : "$'", escape(body), '\'');
}

std::string suggestion(std::string_view word, std::span<const std::string> known) {
  const std::string* best = nullptr;
  size_t least = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : known) {
    const size_t distance = edit_distance(lower(word.substr(0, 64)), lower(candidate));
    if (distance < least) {
      least = distance;
      best = &candidate;
    }
  }
  return best != nullptr ? cat("; did you mean ", quote(*best), '?') : "";
}

}  // namespace sandlock
