// A TOML document as plain data, so that toml++ is compiled only once.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::profile {

struct Node {
  enum class Type : std::uint8_t { Table, List, Text, Integer, Fraction, Switch, Date };

  Type type = Type::Table;
  std::string key;   // within its table
  std::string text;  // of a single value
  size_t line = 0;
  size_t begin = 0;  // the bytes of the value, or of a table's header
  size_t end = 0;
  std::vector<Node> children;  // in the file's order

  [[nodiscard]] const Node* find(std::string_view name) const;
  // "a list", for messages.
  [[nodiscard]] std::string_view type_name() const;
};

// `text` comes from decode_text. Throws a PolicyError that starts with `label` and the line.
Node parse_toml(std::string_view text, std::string_view label);

}  // namespace sandlock::profile
