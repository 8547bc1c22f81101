#include "proxy/secrets/keyring.hpp"

#include <algorithm>
#include <iterator>

#include "base/text.hpp"
#include "proxy/http/http1_reader.hpp"
#include "proxy/secrets/base64.hpp"
#include "proxy/secrets/disguises.hpp"
#include "sandlock/error.hpp"

namespace sandlock::proxy {
namespace {

constexpr std::string_view kBasic = "basic ";

bool has_bit(std::uint64_t bits, size_t index) {
  return (bits >> index & 1U) != 0;
}

// "user:password", if this is Basic authentication.
std::optional<std::string> basic_login(const Field& field) {
  if (lower(std::string_view(field.value).substr(0, kBasic.size())) != kBasic) return std::nullopt;
  return from_base64(trim(std::string_view(field.value).substr(kBasic.size())));
}

// The cores alone would leave a letter at each end.
void disguise_login(const std::string& real, const std::string& shown, Exposure& exposure) {
  if (real.size() != shown.size()) return;
  exposure.disguises.insert(exposure.disguises.begin(), {to_base64(real), to_base64(shown)});
}

// False if it was there, and is to stay.
bool put_in_query(std::string& target, const AuthRule& rule, const std::string& value) {
  const size_t mark = target.find('?');
  std::vector<std::string> pairs;
  for (const std::string_view pair :
       split(std::string_view(target).substr(std::min(mark, target.size() - 1) + 1), '&')) {
    const bool is_ours = percent_decode(pair.substr(0, pair.find('='))) == rule.parameter;
    if (is_ours && !rule.replaces) return false;
    if (!is_ours && !pair.empty()) pairs.emplace_back(pair);
  }
  pairs.push_back(cat(percent_encode(rule.parameter), '=', percent_encode(value)));
  target = cat(target.substr(0, mark), '?', join(pairs, "&"));
  return true;
}

}  // namespace

void Exposure::screen(Head& response) const {
  response.erase("Alt-Svc");  // QUIC is closed
  const auto is_compressed = [](const std::string& one) {
    return !one.empty() && one != "identity";
  };
  if (was_sent && std::ranges::any_of(response.list("Content-Encoding"), is_compressed)) {
    throw Malformed{.why = "it is compressed unasked, so it cannot be searched for a secret"};
  }
  mask(response.reason, disguises);
  for (Field& field : response.fields) {
    mask(field.name, disguises);
    mask(field.value, disguises);
  }
}

Keyring::Keyring(const protocol::proxy::Setup& setup, std::string_view values) {
  const auto lines = split(values, '\n');
  for (size_t index = 0; index < setup.names.size(); ++index) {
    Key key{setup.names[index], std::string(lines.at(index)), setup.placeholders.at(index)};
    key.disguises = disguises_for(key.value, key.placeholder);
    keys_.push_back(std::move(key));
  }
  for (const Key& outer : keys_) {
    for (const Key& inner : keys_) {
      has_nested_values_ |=
          inner.value != outer.value && outer.value.find(inner.value) != std::string::npos;
    }
  }
  for (const std::string& text : setup.auth_rules) auth_rules_.push_back(parse_http_auth(text));
}

std::uint64_t Keyring::carried_by(const Head& request) const {
  std::uint64_t carried = 0;
  for (const Field& field : request.fields) {
    const std::string text = field.value + basic_login(field).value_or("");
    for (size_t index = 0; index < keys_.size(); ++index) {
      if (text.find(keys_[index].placeholder) != text.npos) carried |= std::uint64_t{1} << index;
    }
  }
  return carried;
}

void Keyring::swap_placeholders(Field& field, std::uint64_t swapped, Exposure& exposure) const {
  const auto with_values = [&](std::string text) {
    for (size_t index = 0; index < keys_.size(); ++index) {
      if (!has_bit(swapped, index)) continue;
      const Key& key = keys_[index];
      for (size_t at = 0; (at = text.find(key.placeholder, at)) != text.npos;
           at += key.value.size()) {
        text.replace(at, key.placeholder.size(), key.value);
        exposure.was_sent = true;
      }
    }
    return text;
  };
  const std::string login = basic_login(field).value_or("");
  if (const std::string real = with_values(login); real != login) {
    disguise_login(real, login, exposure);
    field.value = field.value.substr(0, kBasic.size()) + to_base64(real);
  } else {
    field.value = with_values(std::move(field.value));
  }
}

void Keyring::add_credential(Head& request, const AuthRule& rule, Exposure& exposure) const {
  using enum AuthRule::Shape;
  const auto key = std::ranges::find(keys_, KeptValue{rule.credential}.label(), &Key::name);
  if (key == keys_.end()) throw SandboxError("a rule names an unknown credential");
  if (rule.shape == Query) {
    exposure.was_sent = put_in_query(request.target, rule, key->value) || exposure.was_sent;
    return;
  }
  const std::string header = rule.shape == Header ? rule.parameter : "Authorization";
  if (!rule.replaces && request.count(header) > 0) return;
  exposure.was_sent = true;
  if (rule.shape == Basic) {
    const std::string login = cat(rule.parameter, ':', key->value);
    disguise_login(login, cat(rule.parameter, ':', key->placeholder), exposure);
    request.set(header, "Basic " + to_base64(login));
  } else {
    request.set(header, cat(rule.shape == Bearer ? "Bearer " : "", key->value));
  }
}

Exposure Keyring::equip(Head& request, const protocol::proxy::Ruling& ruling) const {
  Exposure exposure;
  if (ruling.masked == 0) return exposure;
  // Two variables may have one value, and each should get its own placeholder back.
  const std::uint64_t carried = carried_by(request);
  for (const std::uint64_t group : {ruling.masked & carried, ruling.masked & ~carried}) {
    for (size_t index = 0; index < keys_.size(); ++index) {
      if (!has_bit(group, index)) continue;
      std::ranges::copy(keys_[index].disguises, std::back_inserter(exposure.disguises));
    }
  }
  if (has_nested_values_) add_half_masked(exposure.disguises);
  // What is compressed cannot be searched.
  request.set("Accept-Encoding", "identity");
  request.erase("Sec-WebSocket-Extensions");
  request.erase("grpc-accept-encoding");
  for (Field& field : request.fields) {
    if (!field.is("Host")) swap_placeholders(field, ruling.swapped & carried, exposure);
  }
  if (ruling.auth > 0) add_credential(request, auth_rules_.at(ruling.auth - 1), exposure);
  return exposure;
}

}  // namespace sandlock::proxy
