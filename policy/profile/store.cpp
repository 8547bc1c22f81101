#include "policy/profile/store.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/profile/encoding.hpp"
#include "policy/profile/profile.hpp"

namespace sandlock::profile {
namespace {

constexpr std::string_view kSuffix = ".toml";
constexpr size_t kLargestFile = 1U << 20U;

bool is_name(std::string_view name) {
  return !name.empty() && !name.starts_with('.') && !name.starts_with('-') &&
         !name.ends_with(kSuffix) && name.find('/') == std::string_view::npos &&
         escape(name) == name;
}

[[noreturn]] void cannot_read(const std::string& path) {
  const std::string cause = describe_errno(errno);
  throw PolicyError(cat("cannot read the profile ", quote(path), ": ", cause));
}

}  // namespace

std::optional<std::string> user_folder() {
  const auto config = environment("XDG_CONFIG_HOME");
  if (config && config->starts_with('/')) return join_path(*config, "sandlock/profiles");
  const auto home = home_folder();
  if (!home) return std::nullopt;
  return join_path(*home, ".config/sandlock/profiles");
}

std::optional<std::string> user_file(std::string_view name) {
  if (!is_name(name)) {
    throw PolicyError(cat(quote(name), " is not a profile's name; give a name without '", kSuffix,
                          "', or a file with --profile-file"));
  }
  const auto folder = user_folder();
  if (!folder) return std::nullopt;
  std::string path = cat(*folder, '/', name, kSuffix);
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0) return path;
  // A folder that is there but shut may hold a stricter profile than the preset of that name.
  if (errno == EACCES && access(folder->c_str(), F_OK) == 0) cannot_read(path);
  return std::nullopt;
}

std::optional<Stored> find_preset(std::string_view name) {
  for (const Preset& preset : presets()) {
    if (preset.name == name) return Stored{cat("preset ", name), "", std::string(preset.text)};
  }
  return std::nullopt;
}

Stored read_named(std::string_view name) {
  if (const auto path = user_file(name)) return read_path(*path);
  if (auto preset = find_preset(name)) return std::move(*preset);
  const std::string near = suggestion(name, names());
  throw PolicyError(cat("no profile ", quote(name), " is built in or in ",
                        quote(user_folder().value_or("~/.config/sandlock/profiles")),
                        near.empty() ? "; see 'sandlock profile list'" : near));
}

Stored read_path(const std::string& path) {
  const Fd file = open_path(path, O_RDONLY | O_NOCTTY);
  if (!file) cannot_read(path);
  std::string bytes;
  std::array<char, 8192> buffer;
  while (const ssize_t size =
             retry([&] { return read(file.get(), buffer.data(), buffer.size()); })) {
    if (size < 0) cannot_read(path);
    bytes.append(buffer.data(), size);
    if (bytes.size() > kLargestFile) {
      throw PolicyError(cat(quote(path), " is over 1 MiB, which is too large for a profile"));
    }
  }
  const std::string label = escape(path);
  return {label, path, decode_text(bytes, label)};
}

std::vector<std::string> names() {
  std::set<std::string> found;
  for (const Preset& preset : presets()) found.emplace(preset.name);
  if (const Fd folder = open_path(user_folder().value_or(""), O_RDONLY | O_DIRECTORY)) {
    for_each_entry(folder.get(), [&](std::string_view name, unsigned char) {
      if (!name.ends_with(kSuffix)) return;
      name.remove_suffix(kSuffix.size());
      if (is_name(name)) found.emplace(name);
    });
  }
  return {found.begin(), found.end()};
}

}  // namespace sandlock::profile
