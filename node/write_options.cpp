// write-options FOLDER: the table of options as options.d.ts, and as options.json for run time.
#include <cctype>
#include <fstream>

#include "base/text.hpp"
#include "policy/options.hpp"

namespace {

using sandlock::cat;
using sandlock::Option;
using sandlock::ValueKind;

std::string camel_case(std::string_view name) {
  std::string joined;
  for (const std::string_view word : sandlock::split(name, '_')) {
    joined += joined.empty() ? word.front() : static_cast<char>(std::toupper(word.front()));
    joined += word.substr(1);
  }
  return joined;
}

// How src/policy.ts reads a value, and its type.
std::pair<std::string_view, std::string_view> describe(const Option& option) {
  switch (option.kind) {
    case ValueKind::Switch:
      return {"switch", "boolean"};
    case ValueKind::Variable:
      return {"variable", "Readonly<Record<string, string | undefined>>"};
    case ValueKind::Mount:
      return {"mount", "Readonly<Record<string, string>>"};
    case ValueKind::Duration:
      return {"duration", "number | string"};
    case ValueKind::Size:
      return {"plain", "number | string"};
    case ValueKind::Action:
      return {"plain", R"("commit" | "abort" | "keep" | "defer")"};
    case ValueKind::Number:
    case ValueKind::Port:
      return {"plain", option.is_list() ? "readonly number[]" : "number"};
    case ValueKind::Text:
    case ValueKind::Path:
    case ValueKind::Pattern:
      break;
  }
  if (option.value_name.find("PORT") != std::string_view::npos && option.name != "secrets") {
    return {"plain", "readonly (string | number)[]"};
  }
  return {"plain", option.is_list() ? "readonly string[]" : "string"};
}

bool write(const std::string& path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::string types =
      "/** sandlock(1) describes each. A duration is milliseconds, or text such as \"5m\". */\n";
  types += "export interface PolicyOptions {\n";
  std::vector<std::string> table;
  for (const Option& option : sandlock::policy_options()) {
    const auto [kind, type] = describe(option);
    const std::string key = camel_case(option.name);
    types += cat("  /** ", option.help, " (", option.label(), ") */\n  ", key, "?: ", type,
                 " | undefined;\n");
    table.push_back(cat('"', key, R"(": {"name": ")", option.name, R"(", "kind": ")", kind,
                        R"(", "isList": )", option.is_list() ? "true" : "false", '}'));
  }
  const bool is_written =
      write(cat(argv[1], "/options.d.ts"), types + "}\n") &&
      write(cat(argv[1], "/options.json"), cat('{', sandlock::join(table, ",\n"), "}\n"));
  return is_written ? 0 : 1;
}
