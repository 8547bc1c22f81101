#include "policy/profile/writer.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "policy/options.hpp"
#include "policy/profile/document.hpp"
#include "policy/profile/expand.hpp"
#include "policy/profile/keys.hpp"
#include "policy/profile/profile.hpp"
#include "policy/profile/toml_tree.hpp"
#include "sandlock/error.hpp"

namespace sandlock::profile {
namespace {

constexpr size_t kLongestInlineList = 72;

std::string on_lines(const std::vector<std::string>& values) {
  return cat("\n  ", join(values, ",\n  "), ',');
}

std::string assignment(const Entry& entry) {
  std::string value = join(entry.values, ", ");
  if (entry.is_list) {
    value =
        cat('[', value.size() > kLongestInlineList ? on_lines(entry.values) + '\n' : value, ']');
  }
  return cat(name_of(entry.key), " = ", value);
}

void extend_value(std::string& text, const Node& node, const Entry& entry) {
  const size_t size = node.end - node.begin;
  if (!entry.is_list) {
    text.replace(node.begin, size, entry.values.front());
  } else if (node.type != Node::Type::List) {
    text.replace(node.begin, size,
                 cat("[\n  ", text.substr(node.begin, size), ',', on_lines(entry.values), "\n]"));
  } else {
    const bool broken = text[node.begin + 1] == '\n';
    text.insert(node.begin + 1, on_lines(entry.values) + (broken ? "" : "\n  "));
  }
}

void add_entry(std::string& text, const Entry& entry) {
  const Node root = parse_toml(text, "profile");
  const std::string_view name = section_of(entry.key);
  const Node* section = root.find(name);
  if (section == nullptr) {
    text += cat("\n[", name, "]\n", assignment(entry), '\n');
  } else if (const Node* node = section->find(name_of(entry.key))) {
    extend_value(text, *node, entry);
  } else if (text[section->begin] == '{') {
    text.insert(section->begin + 1, assignment(entry) + (section->children.empty() ? "" : ", "));
  } else if (text[section->begin] == '[') {
    size_t end = section->begin;
    for (const Node& child : section->children) {
      if (child.type != Node::Type::Table) end = std::max(end, child.end - 1);
    }
    text.insert(text.find('\n', end) + 1, assignment(entry) + '\n');
  } else {  // its keys are dotted ones at the top
    text.insert(0, cat(name, '.', assignment(entry), '\n'));
  }
}

std::string plain_string(std::string_view key, std::string_view text) {
  if (!is_utf8(text)) throw PolicyError(cat(key, " holds bytes that TOML cannot express"));
  return toml_string(text);
}

std::string write_value(const Option& option, const std::string& value) {
  switch (option.kind) {
    case ValueKind::Switch:
    case ValueKind::Number:
    case ValueKind::Port:
      return value;
    case ValueKind::Path:
    case ValueKind::Pattern:
    case ValueKind::Mount:
      return toml_string(unexpandable(value));
    default:
      return plain_string(option.profile_key, value);
  }
}

}  // namespace

std::string toml_string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string out = "\"";
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text.front());
    const size_t size =
        1U + (lead >= 0xc0 ? 1 : 0) + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
    const std::string_view letter = text.substr(0, size);
    text.remove_prefix(letter.size());
    if (escape(letter) == letter) {
      out += cat(lead == '"' || lead == '\\' ? "\\" : "", letter);
      continue;
    }
    // What is unsafe on a terminal all lies below U+10000.
    unsigned code = size == 1 ? lead : lead & (0x7fU >> size);
    for (const unsigned char byte : letter.substr(1)) code = code << 6U | (byte & 0x3fU);
    out += "\\u";
    for (const unsigned shift : {12U, 8U, 4U, 0U}) out += kDigits[code >> shift & 15U];
  }
  return out + '"';
}

std::string add_entries(std::string text, const std::vector<Entry>& entries) {
  if (!text.ends_with('\n')) text += '\n';
  for (const Entry& entry : entries) {
    if (!entry.values.empty()) add_entry(text, entry);
  }
  return text;
}

std::string to_toml(const Policy& policy, std::span<const std::string> command) {
  std::vector<Entry> entries;
  if (!command.empty()) {
    entries.push_back({"program.exec", {toml_string(unexpandable(command.front()))}, false});
    entries.push_back({"program.args"});
    for (const std::string& argument : command.subspan(1)) {
      entries.back().values.push_back(plain_string("program.args", argument));
    }
  }
  for (const Option& option : policy_options()) {
    entries.push_back({option.profile_key, {}, option.is_list()});
    for (const std::string& value : option.get(policy)) {
      entries.back().values.push_back(write_value(option, value));
    }
  }
  return add_entries(cat("version = ", kFormatVersion), entries);
}

}  // namespace sandlock::profile
