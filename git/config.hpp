// Configuration files, with those that they include.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "git/config_syntax.hpp"

namespace sandlock::git {

struct ConfigLine {
  Entry entry;
  std::string file;
};

struct Config {
  std::vector<ConfigLine> lines;  // in git's order, without the includes themselves
  std::vector<ConfigLine> includes;
  std::vector<std::string> faulty;  // files that could not be read to their ends
  std::vector<std::string> files;   // each that git would try, whether or not it exists

  // The values of the keys that match one of the space-separated globs.
  [[nodiscard]] std::vector<std::string> values(std::string_view globs) const;
};

// Whether the condition of an `includeIf` in a file holds.
using Condition = std::function<bool(std::string_view condition, const std::string& file)>;

// With no `holds`, every include is followed. Throws PolicyError if there is too much to read.
Config read_config(std::span<const std::string> files, const Condition& holds = nullptr);

// The user's own, whether or not they exist.
std::vector<std::string> global_config_files();
std::string system_config_file();

// A path in a value, made absolute from `folder`. Empty if it cannot be worked out.
std::string configured_path(std::string_view value, std::string_view folder);

}  // namespace sandlock::git
