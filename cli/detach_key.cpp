#include "cli/detach_key.hpp"

#include <utility>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

constexpr std::string_view kCsi = "\x1b[";
constexpr size_t kLongestSequence = 32;

}  // namespace

DetachKey::DetachKey(std::string_view name) {
  const std::string text = lower(name);
  if (text == "none") return;
  for (const std::string_view lead : {"ctrl-", "ctrl+", "c-", "^"}) {
    if (text.size() == lead.size() + 1 && text.starts_with(lead)) key_ = text.back();
  }
  if ((key_ < 'a' || key_ > 'z') && std::string_view("\\]^_@").find(key_) == std::string::npos) {
    throw PolicyError(quote(name) + " is not a control key; write ctrl-], ctrl-a or none");
  }
}

bool DetachKey::is_encoded_key(std::string_view parameters, char final) const {
  constexpr unsigned kControl = 4;
  constexpr unsigned kLocks = 64 | 128;
  const auto fields = split(parameters, ';');
  const auto number = [](std::string_view field) {
    return to_number<unsigned>(field.substr(0, field.find(':'))).value_or(0);
  };
  const bool kitty = final == 'u' && fields.size() >= 2 && !fields[1].ends_with(":3");  // a release
  const bool xterm = final == '~' && fields.size() == 3 && fields[0] == "27";
  return (kitty || xterm) && std::cmp_equal(number(fields[kitty ? 0 : 2]), +key_) &&
         ((number(fields[1]) - 1) & ~kLocks) == kControl;
}

bool DetachKey::scan(std::string_view typed, std::string& pass) {
  if (key_ == 0) {
    pass += typed;
    return false;
  }
  const std::string text = std::exchange(held_, "").append(typed);
  for (size_t at = 0; at < text.size(); pass += text[at++]) {
    if (text[at] == (key_ & 0x1f)) return true;
    const std::string_view rest = std::string_view(text).substr(at, kLongestSequence);
    if (rest.front() != kCsi.front() || (rest.size() > 1 && !rest.starts_with(kCsi))) continue;
    const size_t end = rest.find_first_not_of("0123456789;:", kCsi.size());
    if (end == std::string_view::npos && rest.size() < kLongestSequence) {
      held_ = rest;
      break;
    }
    if (end != std::string_view::npos && is_encoded_key(rest.substr(2, end - 2), rest[end]))
      return true;
  }
  return false;
}

void DetachKey::flush(std::string& pass) {
  pass += std::exchange(held_, "");
}

}  // namespace sandlock::cli
