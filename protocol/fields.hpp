// What the codecs share.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "protocol/frame.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {

// Nothing if it is missing or null.
template <class Value>
std::optional<Value> field(const Json& json, const char* name) {
  const auto found = json.find(name);
  if (found == json.end() || found->is_null()) return std::nullopt;
  return found->template get<Value>();
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Enum>
Json write_enum(Enum value, std::span<const std::string_view> names) {
  return names[static_cast<size_t>(value)];
}

template <class Enum>
Enum read_enum(const Json& json, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, json.get_ref<const std::string&>());
  if (found == names.end()) throw SandboxError("a frame holds an unknown keyword");
  return static_cast<Enum>(found - names.begin());
}

template <class Variant>
std::string_view type_of(const Variant& message) {
  return std::visit([](const auto& typed) { return std::decay_t<decltype(typed)>::kType; },
                    message);
}

// The alternative whose kType is `type`, with its fields at their defaults.
template <class Variant, size_t kIndex = 0>
std::optional<Variant> blank_of_type(std::string_view type) {
  if constexpr (kIndex == std::variant_size_v<Variant>) {
    return std::nullopt;
  } else {
    using Candidate = std::variant_alternative_t<kIndex, Variant>;
    if (Candidate::kType == type) return Variant(std::in_place_index<kIndex>);
    return blank_of_type<Variant, kIndex + 1>(type);
  }
}

}  // namespace sandlock::protocol
