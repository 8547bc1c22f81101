#include "git/user_config.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "git/files.hpp"
#include "git/keys.hpp"
#include "git/repository.hpp"

namespace sandlock::git {
namespace {

constexpr std::string_view kFileKeys =
    "commit.template core.attributesfile core.excludesfile core.hookspath init.templatedir";
// With no key in reach, each of these would make git fail.
constexpr std::string_view kSigningKeys =
    "commit.gpgsign push.gpgsign tag.forcesignannotated tag.gpgsign";

Config read_as_in(const std::string& folder, std::span<const std::string> files) {
  return read_config(files, [&](std::string_view condition, const std::string& file) {
    const std::vector<Repository> around = repositories_around(folder);
    return !around.empty() && around.front().meets(condition, file);
  });
}

}  // namespace

std::vector<std::string> readable_parts(const std::string& file, const std::string& folder) {
  const Config config = read_as_in(folder, std::array{file});
  std::vector<std::string> parts = config.files;
  for (const ConfigLine& line : config.lines) {
    if (holds_credential(line.entry)) std::erase(parts, line.file);
  }
  // A section with no key, or the part after a fault, yields no entry to judge.
  std::erase_if(parts, [](const std::string& part) {
    const std::string text = read_regular(part).value_or("");
    return !parse_config(text).whole || std::ranges::any_of(split(text, '\n'), [](auto line) {
      return trim(line).starts_with('[') && holds_login(line);
    });
  });
  for (const std::string& value : config.values(kFileKeys)) {
    if (value.starts_with('/') || value.starts_with('~'))
      parts.push_back(configured_path(value, ""));
  }
  std::erase(parts, "");
  return parts;
}

std::string copy_global_config(const std::string& folder, const Reach& reach) {
  std::vector<Entry> entries;
  for (auto& [entry, file] : read_as_in(folder, global_config_files()).lines) {
    if (reach.is_closed(file) || (holds_credential(entry) && !reach.has_file(file))) continue;
    if (reach.has_keys || !entry.is_among(kSigningKeys)) entries.push_back(std::move(entry));
  }
  return format_config(entries);
}

}  // namespace sandlock::git
