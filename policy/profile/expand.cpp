#include "policy/profile/expand.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/profile/cache.hpp"
#include "sandlock/error.hpp"

namespace sandlock::profile {
namespace {

constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz_0123456789";
constexpr size_t kDeepest = 8;

std::optional<std::string> lookup(const std::string& name,
                                  const std::vector<std::string>* visible) {
  if (name == "HOME") return home_folder();
  if (name == "PWD") return real_path(".");
  auto value = environment(name.c_str());
  if (name == "SANDLOCK_CACHE") return value ? value : project_cache();
  return visible == nullptr || std::ranges::count(*visible, name) > 0 ? value : std::nullopt;
}

// The position of the brace that closes the "${" at the start of `text`.
size_t closing_brace(std::string_view text) {
  size_t depth = 0;
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == '{') ++depth;
    if (text[at] == '}' && --depth == 0) return at;
  }
  throw PolicyError("a '${' has no closing '}'; write '$${' for those characters themselves");
}

class Expander {
 public:
  Expander(bool for_glob, const std::vector<std::string>* visible)
      : for_glob_(for_glob), visible_(visible) {}

  void add(std::string_view text, size_t depth) {
    if (depth > kDeepest) throw PolicyError("the defaults are nested too deeply");
    if (text == "~" || text.starts_with("~/")) {
      add_variable("HOME", depth);
      text.remove_prefix(1);
    } else if (text.starts_with('~')) {
      throw PolicyError("only '~/' is expanded; write another user's home in full");
    }
    while (!text.empty()) {
      size_t used = 1;
      if (text.starts_with("$${")) {
        result.text += "${";
        used = 3;
      } else if (text.starts_with("${")) {
        used = closing_brace(text) + 1;
        add_variable(text.substr(2, used - 3), depth);
      } else {
        result.text += text.front();
      }
      text.remove_prefix(used);
    }
  }

  Expansion result;

 private:
  void add_variable(std::string_view body, size_t depth) {
    if (body.size() == 4 && body.starts_with("0x")) {
      if (const auto byte = to_number<std::uint8_t>(body.substr(2), 16)) {
        result.text += static_cast<char>(*byte);
        return;
      }
    }
    const size_t colon = body.find(":-");
    const std::string name(body.substr(0, colon));
    if (name.empty() || lower(name).find_first_not_of(kNameLetters) != std::string::npos) {
      throw PolicyError(quote(name) + " is no variable; write ${NAME} or ${NAME:-default}");
    }
    if (const auto value = lookup(name, visible_)) {
      result.text += for_glob_ ? escape_glob(*value) : *value;
    } else if (colon != std::string_view::npos) {
      add(body.substr(colon + 2), depth + 1);
    } else if (result.unset.empty()) {
      result.unset = name;
    }
  }

  bool for_glob_;
  const std::vector<std::string>* visible_;
};

}  // namespace

Expansion expand(std::string_view text, bool for_glob, const std::vector<std::string>* visible) {
  Expander expander(for_glob, visible);
  expander.add(text, 0);
  return std::move(expander.result);
}

std::string unexpandable(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const bool utf8 = is_utf8(bytes);
  std::string out;
  for (size_t at = 0; at < bytes.size(); ++at) {
    const auto byte = static_cast<unsigned char>(bytes[at]);
    // A plain '$' before an escape would read as the start of "$${".
    const bool dollar = byte == '$' && (!utf8 || bytes.find('{') != std::string_view::npos);
    if (dollar || (byte == '~' && at == 0) || (byte >= 0x80 && !utf8)) {
      out += cat("${0x", kDigits[byte >> 4U], kDigits[byte & 15U], '}');
    } else {
      out += bytes[at];
    }
  }
  return out;
}

}  // namespace sandlock::profile
