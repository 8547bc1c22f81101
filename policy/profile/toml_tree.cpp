#include "policy/profile/toml_tree.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.hpp"
#include "policy/profile/encoding.hpp"

// With NDEBUG, toml++ turns its assertions into assumptions, and malformed text breaks some of
// them. Without it and with an empty TOML_ASSERT, such text reaches the ordinary errors.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 8
#include <toml++/toml.h>

namespace sandlock::profile {
namespace {

// toml++ recurses once for each part of a dotted key, with no limit of its own.
constexpr std::ptrdiff_t kMostDots = 1000;
constexpr size_t kDeepest = 8;

class Converter {
 public:
  Converter(std::string_view text, std::string_view label) : label_(label) {
    lines_.push_back(0);
    for (size_t at = 0; at < text.size(); ++at) {
      if ((static_cast<unsigned char>(text[at]) & 0xc0U) != 0x80) characters_.push_back(at);
      if (text[at] == '\n') lines_.push_back(characters_.size());
    }
    characters_.push_back(text.size());
  }

  [[nodiscard]] Node convert(const toml::node& from, size_t depth) const {
    Node node{.line = from.source().begin.line,
              .begin = offset(from.source().begin),
              .end = offset(from.source().end)};
    if (depth > kDeepest) refuse_at(label_, node.line, "this is nested too deeply");
    if (const auto* table = from.as_table()) {
      for (const auto& [key, value] : *table) {
        node.children.push_back(convert(value, depth + 1));
        node.children.back().key = key.str();
      }
      std::ranges::sort(node.children, {}, &Node::begin);
    } else if (const auto* list = from.as_array()) {
      node.type = Node::Type::List;
      for (const auto& value : *list) node.children.push_back(convert(value, depth + 1));
    } else {
      convert_single(from, node);
    }
    return node;
  }

 private:
  static void convert_single(const toml::node& from, Node& node) {
    node.type = Node::Type::Date;
    if (const auto* text = from.as_string()) {
      node.type = Node::Type::Text;
      node.text = text->get();
    } else if (const auto* integer = from.as_integer()) {
      node.type = Node::Type::Integer;
      node.text = cat(integer->get());
    } else if (const auto* flag = from.as_boolean()) {
      node.type = Node::Type::Switch;
      node.text = flag->get() ? "true" : "false";
    } else if (const auto* fraction = from.as_floating_point()) {
      std::array<char, 32> digits{};
      node.type = Node::Type::Fraction;
      node.text.assign(digits.data(),
                       std::to_chars(digits.begin(), digits.end(), fraction->get()).ptr);
    }
  }

  // Columns count characters.
  [[nodiscard]] size_t offset(toml::source_position position) const {
    if (!position) return 0;
    const size_t first = lines_[std::min<size_t>(position.line, lines_.size()) - 1];
    return characters_[std::min(first + position.column - 1, characters_.size() - 1)];
  }

  std::string_view label_;
  std::vector<size_t> lines_;       // the first character of each
  std::vector<size_t> characters_;  // the first byte of each
};

// What word processors and web pages do to a line.
std::string_view likely_cause(std::string_view line) {
  const auto holds = [&](std::string_view part) { return line.find(part) != std::string::npos; };
  if (holds("\u201c") || holds("\u201d") || holds("\u2018") || holds("\u2019")) {
    return "; use straight quotes, not curly ones";
  }
  if (trim(line).starts_with("```")) return "; remove the Markdown fence";
  if (holds("\u00a0")) return "; the line holds a no-break space";
  if (holds("=") && !holds("\"") && !holds("'")) return "; text needs quotes, as in \"512M\"";
  return "";
}

}  // namespace

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

std::string_view Node::type_name() const {
  static constexpr std::array<std::string_view, 7> kNames{
      "a table", "a list", "text", "a number", "a fraction", "true or false", "a date"};
  return kNames.at(static_cast<size_t>(type));
}

Node parse_toml(std::string_view text, std::string_view label) {
  const auto lines = split(text, '\n');
  for (size_t at = 0; at < lines.size(); ++at) {
    if (std::ranges::count(lines[at], '.') > kMostDots) {
      refuse_at(label, at + 1, "this line is too long; break it up");
    }
  }
  try {
    return Converter(text, label).convert(toml::parse(text), 0);
  } catch (const toml::parse_error& error) {
    const size_t line = std::clamp<size_t>(error.source().begin.line, 1, lines.size());
    refuse_at(label, line, cat(escape(error.description()), likely_cause(lines[line - 1])));
  }
}

}  // namespace sandlock::profile
