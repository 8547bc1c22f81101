#include "policy/profile/document.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "policy/lacking.hpp"
#include "policy/profile/encoding.hpp"
#include "policy/profile/keys.hpp"
#include "policy/profile/toml_tree.hpp"

namespace sandlock::profile {
namespace {

using Type = Node::Type;

constexpr size_t kLongestMarks = 1024;

// A lone value stands for a list of one.
std::span<const Node> items(const Node& node) {
  return node.type == Type::List ? std::span<const Node>(node.children) : std::span(&node, 1);
}

bool is_off(const Node& node) {
  if (node.type == Type::Table) return std::ranges::all_of(node.children, is_off);
  if (node.type == Type::List) return node.children.empty();
  return node.text == (node.type == Type::Switch ? "false" : "") && node.type != Type::Date;
}

class Reader {
 public:
  Reader(std::string_view text, std::string_view label) : text_(text), label_(label) {}

  Document read(const Node& root) {
    // First, so that a newer file is not blamed for the keys that it brings.
    if (const Node* version = root.find("version");
        version != nullptr && version->text != cat(kFormatVersion)) {
      refuse(*version, cat("this sandlock reads only profiles of version ", kFormatVersion));
    }
    for (const Node& node : root.children) read_top(node);
    return std::move(document_);
  }

 private:
  [[noreturn]] void refuse(const Node& node, std::string_view message) const {
    refuse_at(label_, node.line, message);
  }

  [[noreturn]] void wrong_type(const Node& node, std::string_view wanted) const {
    refuse(node, cat(escape(key_), " takes ", wanted, ", not ", node.type_name()));
  }

  [[nodiscard]] const std::string& text(const Node& node) const {
    if (node.type != Type::Text) wrong_type(node, "text in quotes");
    if (node.text.find('\0') != std::string::npos) refuse(node, "the value holds a NUL byte");
    return node.text;
  }

  [[nodiscard]] const std::string& text_or_number(const Node& node) const {
    return node.type == Type::Integer ? node.text : text(node);
  }

  [[nodiscard]] std::vector<std::string> texts(const Node& node) const {
    std::vector<std::string> all;
    for (const Node& item : items(node)) all.push_back(text_or_number(item));
    return all;
  }

  [[nodiscard]] bool is_on(const Node& node) const {
    if (node.type != Type::Switch) wrong_type(node, "true or false without quotes");
    return node.text == "true";
  }

  [[nodiscard]] GitPart git_part(const Node& node) const {
    if (text(node) == "config") return GitPart::Config;
    if (text(node) == "tree") return GitPart::Tree;
    if (text(node) != "data") refuse(node, R"(git takes "config", "tree" or "data")");
    return GitPart::Data;
  }

  void read_top(const Node& node) {
    key_ = node.key;
    if (node.key == "description") {
      document_.description = text(node);
    } else if (node.key == "without_namespaces") {
      document_.without_namespaces = text(node);
    } else if (node.key == "extends") {
      for (const Node& item : items(node)) document_.extends.push_back({text(item), item.line});
    } else if (is_section(node.key)) {
      if (node.type != Type::Table) {
        refuse(node, cat(node.key, " is a section; write [", node.key, "] on a line of its own"));
      }
      for (const Node& child : node.children) read_key(node.key, child);
    } else if (node.key != "version") {
      refuse(node, unknown_key("", node.key, node.type == Type::Table));
    }
  }

  void read_key(const std::string& section, const Node& node) {
    key_ = cat(section, '.', node.key);
    if (key_ == "program.exec") {
      if (text(node).empty()) refuse(node, "program.exec is empty");
      document_.exec = {node.text, node.line};
    } else if (key_ == "program.args") {
      document_.args = texts(node);
    } else if (const Option* option = option_for(key_)) {
      read_option(*option, node);
    } else if (!is_unsupported(key_)) {
      refuse(node, unknown_key(section, node.key, false));
    } else if (!is_off(node)) {
      const LackingOption* known = find_lacking(key_);
      refuse(node, describe_lacking(key_, known != nullptr ? known->advice : "remove it"));
    }
  }

  void read_option(const Option& option, const Node& node) {
    if (option.kind == ValueKind::Variable && node.type == Type::Table) {
      for (const Node& variable : node.children) read_variable(option, variable);
    } else if (option.is_list()) {
      const bool takes_hosts = option.name == "net_allow" || option.name == "secrets";
      for (const Node& item : items(node)) {
        takes_hosts&& item.type == Type::Table ? read_host(option, item) : read_value(option, item);
      }
    } else {
      if (node.type == Type::List) wrong_type(node, "one value");
      read_value(option, node);
    }
  }

  void read_value(const Option& option, const Node& node) {
    Setting setting{.option = &option, .line = node.line, .value = node.text};
    switch (option.kind) {
      case ValueKind::Switch:
        setting.value = is_on(node) ? "true" : "false";
        break;
      case ValueKind::Path:
      case ValueKind::Pattern:
        if (node.type == Type::Table) {
          read_marked(option, node);
          return;
        }
        [[fallthrough]];
      case ValueKind::Mount:
        setting.value = text(node);
        setting.expands = true;
        break;
      case ValueKind::Number:
      case ValueKind::Port:
      case ValueKind::Size:
      case ValueKind::Duration:
        if (node.type == Type::Integer || node.type == Type::Fraction) break;
        if (node.type != Type::Text) wrong_type(node, "a number, or text in quotes");
        break;
      default:
        setting.value = key_.ends_with("_bind") ? text_or_number(node) : text(node);
    }
    document_.settings.push_back(std::move(setting));
  }

  void read_variable(const Option& option, const Node& node) {
    if (node.key.empty() || node.key.find('=') != std::string::npos) {
      refuse(node, "a variable's name cannot be empty or hold '='");
    }
    Setting setting{.option = &option, .line = node.line, .prefix = node.key + '='};
    if (node.type == Type::Switch) {
      if (!is_on(node)) refuse(node, "write \"false\" in quotes, or true to pass a variable on");
      setting.prefix = node.key;
    } else if (node.type == Type::Table) {
      const Node* value = node.find("expand");
      const Node* as_project = node.find("as_project");
      if (as_project != nullptr) setting.marks.as_project = is_on(*as_project);
      if (value == nullptr || node.children.size() != (as_project != nullptr ? 2U : 1U)) {
        refuse(node, "a variable takes text, true or { expand = \"...\" }");
      }
      setting.value = text(*value);
      setting.expands = true;
    } else {
      setting.value = text_or_number(node);
    }
    document_.settings.push_back(std::move(setting));
  }

  void read_host(const Option& option, const Node& table) {
    const bool is_secret = option.name == "secrets";
    std::vector<std::string> known{"host", "url", "optional"};
    if (is_secret) known.insert(known.end(), {"variable", "fallback", "file"});
    for (const Node& node : table.children) {
      if (std::ranges::count(known, node.key) > 0) continue;
      refuse(node, cat("unknown key ", quote(node.key), " in ", key_, suggestion(node.key, known)));
    }
    const auto given = [&](std::string_view key) {
      const Node* node = table.find(key);
      return node != nullptr ? text(*node) : "";
    };
    const HostMarks marks{!given("url").empty(), given("variable"), given("fallback"),
                          given("file")};
    if (text_[table.begin] != '{' || marks.is_url != given("host").empty() ||
        is_secret == marks.variable.empty()) {
      refuse(table, cat("write { ", is_secret ? "variable = \"...\", " : "",
                        "host = \"...\" }, or url in place of host"));
    }
    const Node* optional = table.find("optional");
    document_.settings.push_back({.option = &option,
                                  .line = table.line,
                                  .value = given(marks.is_url ? "url" : "host"),
                                  .expands = true,
                                  .marks = {.optional = optional != nullptr && is_on(*optional)},
                                  .host = marks});
  }

  void read_marked(const Option& option, const Node& table) {
    if (text_[table.begin] != '{') refuse(table, "write a path's marks as { path = \"...\", ... }");
    const std::string outer = key_;
    PathMarks marks;
    for (const Node& node : table.children) {
      key_ = node.key;
      if (key_ == "optional") {
        marks.optional = is_on(node);
      } else if (key_ == "create") {
        marks.create = is_on(node);
      } else if (key_ == "file_only") {
        marks.file_only = is_on(node);
      } else if (key_ == "refuse_home") {
        marks.refuse_home = is_on(node);
      } else if (key_ == "as_project") {
        marks.as_project = is_on(node);
      } else if (key_ == "git") {
        marks.git = git_part(node);
      } else if (key_ == "when") {
        marks.when = text(node);
      } else if (key_ == "beside") {
        marks.beside = texts(node);
      } else if (key_ == "unless") {
        marks.unless = texts(node);
      } else if (key_ != "path") {
        const std::vector<std::string> known{"path",        "optional",  "create", "file_only",
                                             "refuse_home", "beside",    "unless", "when",
                                             "git",         "as_project"};
        refuse(node, cat("unknown key ", quote(key_), " beside a path", suggestion(key_, known)));
      }
    }
    key_ = outer;
    const Node* paths = table.find("path");
    if (paths == nullptr) refuse(table, "write { path = \"...\", optional = true }");
    if (!option.is_list() && paths->type == Type::List) wrong_type(*paths, "one path");
    // Each path gets a copy of the marks.
    size_t size = marks.when.size();
    for (const auto* list : {&marks.beside, &marks.unless}) {
      for (const std::string& mark : *list) size += mark.size() + sizeof(std::string);
    }
    if (size > kLongestMarks) refuse(table, "the marks of this path are too long");
    for (const Node& path : items(*paths)) {
      document_.settings.push_back({&option, path.line, text(path), true, "", marks});
    }
  }

  std::string_view text_;
  std::string_view label_;
  std::string key_;  // the one being read, for messages
  Document document_;
};

}  // namespace

Document read_document(std::string_view text, std::string_view label) {
  return Reader(text, label).read(parse_toml(text, label));
}

}  // namespace sandlock::profile
