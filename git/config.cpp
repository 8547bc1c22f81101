#include "git/config.hpp"

#include "base/path.hpp"
#include "base/text.hpp"
#include "git/files.hpp"
#include "sandlock/error.hpp"

namespace sandlock::git {
namespace {

constexpr int kDeepestInclude = 10;  // as in git
constexpr size_t kMostFiles = 256;

void add_file(Config& config, const std::string& file, const Condition& holds, int depth) {
  if (file.empty() || depth > kDeepestInclude) return;
  if (config.files.size() == kMostFiles ||
      config.lines.size() + config.includes.size() > kMostEntries) {
    throw PolicyError(cat(quote(config.files.front()),
                          " includes too many files or keys to be checked; remove some"));
  }
  config.files.push_back(file);
  ParsedConfig parsed = parse_config(read_regular(file).value_or(""));
  if (!parsed.whole) config.faulty.push_back(file);
  for (Entry& entry : parsed.entries) {
    if (!entry.is_among("include.path includeif.*.path")) {
      config.lines.push_back({std::move(entry), file});
      continue;
    }
    config.includes.push_back({entry, file});
    if (const auto condition = entry.subsection();
        !condition || !holds || holds(*condition, file)) {
      add_file(config, configured_path(entry.value.value_or(""), parent_path(file)), holds,
               depth + 1);
    }
  }
}

}  // namespace

std::vector<std::string> Config::values(std::string_view globs) const {
  std::vector<std::string> found;
  for (const auto& [entry, file] : lines) {
    if (entry.value && entry.is_among(globs)) found.push_back(*entry.value);
  }
  return found;
}

Config read_config(std::span<const std::string> files, const Condition& holds) {
  Config config;
  for (const std::string& file : files) add_file(config, file, holds, 0);
  return config;
}

std::vector<std::string> global_config_files() {
  if (const auto chosen = environment("GIT_CONFIG_GLOBAL")) return {absolute_path(*chosen)};
  const auto home = home_folder();
  if (!home) return {};
  return {join_path(*home, environment("XDG_CONFIG_HOME").value_or(".config")) + "/git/config",
          join_path(*home, ".gitconfig")};
}

std::string system_config_file() {
  return absolute_path(environment("GIT_CONFIG_SYSTEM").value_or("/etc/gitconfig"));
}

std::string configured_path(std::string_view value, std::string_view folder) {
  constexpr std::string_view kOptional = ":(optional)";
  if (value.starts_with(kOptional)) value.remove_prefix(kOptional.size());
  if (value.empty() || value.starts_with("%(prefix)/")) return "";
  if (!value.starts_with('~')) return join_path(folder, value);
  const std::string_view user = value.substr(1, value.find('/') - 1);
  const auto home = user.empty() || user == environment("USER") ? home_folder() : std::nullopt;
  return home ? cat(*home, value.substr(1 + user.size())) : "";
}

}  // namespace sandlock::git
