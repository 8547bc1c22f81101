#include "e2b/wire/json.hpp"

#include <nlohmann/json.hpp>

#include "base/json_shape.hpp"
#include "base/text.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostValues = 100'000;

[[noreturn]] void wrong_type(const char* key, std::string_view wanted) {
  refuse(cat(quote(key), " must be ", wanted));
}

std::string as_text(const Json& value, const char* key, std::string_view wanted) {
  if (!value.is_string()) wrong_type(key, wanted);
  return value.get<std::string>();
}

// Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Fields Fields::parse(std::string_view text) {
  if (const auto excess = json_excess(text, kMostValues); !excess.empty()) {
    refuse("the JSON " + excess);
  }
  // The parser's own message would quote the request.
  auto value = std::make_shared<const Json>(Json::parse(text, nullptr, false));
  if (!value->is_object()) refuse("the request is not a well-formed JSON object");
  return Fields(std::move(value));
}

const Json* Fields::find(const char* key) const {
  if (!value_) return nullptr;
  const auto found = value_->find(key);
  return found == value_->end() || found->is_null() ? nullptr : &*found;
}

bool Fields::has(const char* key) const {
  return find(key) != nullptr;
}

std::vector<std::string> Fields::keys_in_use() const {
  std::vector<std::string> keys;
  if (!value_) return keys;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    if (value.is_boolean() ? value.get<bool>() : !value.empty()) keys.push_back(key);
  }
  return keys;
}

std::string Fields::text(const char* key) const {
  const Json* value = find(key);
  return value == nullptr ? "" : as_text(*value, key, "a string");
}

std::vector<std::string> Fields::texts(const char* key) const {
  constexpr std::string_view kWanted = "a list of strings";
  std::vector<std::string> values;
  if (const Json* list = find(key)) {
    if (!list->is_array()) wrong_type(key, kWanted);
    for (const Json& value : *list) values.push_back(as_text(value, key, kWanted));
  }
  return values;
}

TextMap Fields::text_map(const char* key) const {
  TextMap values;
  if (const auto inner = object(key).value_) {
    for (const auto& [name, value] : inner->get_ref<const Json::object_t&>()) {
      values[name] = as_text(value, key, "an object of strings");
    }
  }
  return values;
}

Fields Fields::object(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return Fields(nullptr);
  if (!value->is_object()) wrong_type(key, "an object");
  return Fields(std::shared_ptr<const Json>(value_, value));
}

std::vector<Fields> Fields::objects(const char* key) const {
  constexpr std::string_view kWanted = "a list of objects";
  std::vector<Fields> values;
  if (const Json* list = find(key)) {
    if (!list->is_array()) wrong_type(key, kWanted);
    for (const Json& value : *list) {
      if (!value.is_object()) wrong_type(key, kWanted);
      values.push_back(Fields(std::shared_ptr<const Json>(value_, &value)));
    }
  }
  return values;
}

std::optional<bool> Fields::flag(const char* key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) wrong_type(key, "true or false");
  return value->get<bool>();
}

std::optional<std::int64_t> Fields::number(const char* key, std::int64_t least,
                                           std::int64_t most) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  // Protobuf's JSON lets a number travel as a string.
  const auto number =
      to_number<std::int64_t>(value->is_string() ? value->get<std::string>() : value->dump());
  if (!number || *number < least || *number > most) {
    wrong_type(key, cat("a whole number from ", least, " to ", most));
  }
  return number;
}

Object& Object::text(std::string_view key, std::string_view value) {
  return raw(key, json_string(value));
}

Object& Object::number(std::string_view key, std::int64_t value) {
  return raw(key, cat(value));
}

Object& Object::flag(std::string_view key, bool value) {
  return raw(key, value ? "true" : "false");
}

Object& Object::texts(std::string_view key, std::span<const std::string> values) {
  std::vector<std::string> items;
  for (const std::string& value : values) items.push_back(json_string(value));
  return raw(key, json_array(items));
}

Object& Object::text_map(std::string_view key, const TextMap& values) {
  Object inner;
  for (const auto& [name, value] : values) inner.text(name, value);
  return object(key, inner);
}

Object& Object::raw(std::string_view key, std::string_view json) {
  members_ += cat(members_.empty() ? "" : ",", json_string(key), ':');
  members_ += json;
  return *this;
}

std::string Object::str() const {
  return cat('{', members_, '}');
}

std::string json_array(std::span<const std::string> values) {
  return cat('[', join(values, ","), ']');
}

}  // namespace sandlock::e2b
