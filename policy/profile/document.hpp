// One profile's text, checked and taken apart. Reading one touches no file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/options.hpp"

namespace sandlock::profile {

inline constexpr int kFormatVersion = 1;

// What of git's a path stands for.
enum class GitPart : std::uint8_t { None, Config, Tree, Data };

// What a table in place of a path can say about it.
struct PathMarks {
  bool optional = false;
  bool create = false;
  bool file_only = false;
  bool refuse_home = false;
  GitPart git = GitPart::None;
  std::optional<bool> as_project;   // it applies only if that option ends up so
  std::string when;                 // another path, which must exist
  std::vector<std::string> beside;  // programs under whose prefix the path lies
  std::vector<std::string> unless;  // globs for a line that rules the file out
};

// What a table in place of a host or a secret says.
struct HostMarks {
  bool is_url = false;
  std::string variable;  // for a secret
  std::string fallback;  // the variable to take its value from, if its own is not set
  std::string file;      // where its value is, if not in that variable
};

struct Setting {
  const Option* option = nullptr;
  size_t line = 0;
  std::string value;
  bool expands = false;
  std::string prefix;  // "NAME=" for a variable; never expanded
  PathMarks marks;
  std::optional<HostMarks> host;
};

struct Mention {
  std::string text;
  size_t line = 0;
};

struct Document {
  std::string description;
  std::string without_namespaces;
  std::vector<Mention> extends;
  std::vector<Setting> settings;
  std::optional<Mention> exec;
  std::optional<std::vector<std::string>> args;
};

// Throws a PolicyError that starts with `label` and the line.
Document read_document(std::string_view text, std::string_view label);

}  // namespace sandlock::profile
