// Reading and writing JSON objects.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::e2b {

using TextMap = std::map<std::string, std::string>;

// An object from a request. Null counts as absent; a wrong type throws a Failure.
class Fields {
 public:
  static Fields parse(std::string_view text);

  [[nodiscard]] bool has(const char* key) const;
  // The keys whose values ask for something: not null, false or empty.
  [[nodiscard]] std::vector<std::string> keys_in_use() const;

  // An absent value reads as an empty one.
  [[nodiscard]] std::string text(const char* key) const;
  [[nodiscard]] std::vector<std::string> texts(const char* key) const;
  [[nodiscard]] TextMap text_map(const char* key) const;
  [[nodiscard]] Fields object(const char* key) const;
  [[nodiscard]] std::vector<Fields> objects(const char* key) const;

  [[nodiscard]] std::optional<bool> flag(const char* key) const;
  [[nodiscard]] std::optional<std::int64_t> number(const char* key, std::int64_t least,
                                                   std::int64_t most) const;

 private:
  explicit Fields(std::shared_ptr<const nlohmann::json> value) : value_(std::move(value)) {}
  [[nodiscard]] const nlohmann::json* find(const char* key) const;

  std::shared_ptr<const nlohmann::json> value_;
};

// Writes an object, one member at a time.
class Object {
 public:
  Object& text(std::string_view key, std::string_view value);
  Object& number(std::string_view key, std::int64_t value);
  Object& flag(std::string_view key, bool value);
  Object& texts(std::string_view key, std::span<const std::string> values);
  Object& text_map(std::string_view key, const TextMap& values);
  Object& object(std::string_view key, const Object& value) { return raw(key, value.str()); }
  // `json` is JSON already.
  Object& raw(std::string_view key, std::string_view json);

  [[nodiscard]] std::string str() const;

 private:
  std::string members_;
};

// An array of values that are JSON already.
std::string json_array(std::span<const std::string> values);

}  // namespace sandlock::e2b
