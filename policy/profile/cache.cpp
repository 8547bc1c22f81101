// The project's own path is the key: unlike a short hash, no other folder can be made to match.
#include "policy/profile/cache.hpp"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::profile {
namespace {

constexpr std::string_view kCacheSuffix = ".d";
// A longer key goes on in a sub-folder, to stay below NAME_MAX.
constexpr size_t kLongestKeyPart = 200;

std::string key_of(std::string_view project) {
  std::string key;
  size_t part_start = 0;
  for (const unsigned char letter : project) {
    if (letter == '/') {
      key += '+';
    } else if ((letter < 0x80 && std::isalnum(letter) != 0) || letter == '_' || letter == '-') {
      key += static_cast<char>(letter);
    } else {
      key += cat('%', unsigned{letter}, '%');
    }
    if (key.size() - part_start > kLongestKeyPart) {
      key += '/';
      part_start = key.size();
    }
  }
  return key;
}

// Nothing unless key_of gives this very key.
std::optional<std::string> project_of(const std::string& key) {
  std::string flat = key;
  std::erase(flat, '/');
  std::ranges::replace(flat, '+', '/');
  std::string project;
  bool is_number = false;
  for (const std::string_view piece : split(flat, '%')) {
    project += is_number ? cat(static_cast<char>(to_number<std::uint8_t>(piece).value_or(0)))
                         : std::string(piece);
    is_number = !is_number;
  }
  if (!project.starts_with('/') || key_of(project) != key) return std::nullopt;
  return project;
}

void collect_caches(const std::string& root, const std::string& above,
                    std::vector<ProjectFolder>& found) {
  std::vector<std::string> names;
  const Fd folder = open_path(cat(root, '/', above), O_RDONLY | O_DIRECTORY);
  for_each_entry(folder.get(), [&](const char* name, unsigned char) { names.emplace_back(name); });
  std::ranges::sort(names);
  for (const std::string& name : names) {
    const std::string path = cat(root, '/', above, name);
    if (read_link(path)) continue;
    if (name.ends_with(kCacheSuffix)) {
      const std::string key = above + name.substr(0, name.size() - kCacheSuffix.size());
      if (auto project = project_of(key)) found.push_back({path, std::move(*project)});
    } else if (name.size() > kLongestKeyPart) {
      collect_caches(root, cat(above, name, '/'), found);
    }
  }
}

}  // namespace

std::optional<std::string> store_root(Store store) {
  const bool homes = store == Store::Homes;
  auto base = environment(homes ? "XDG_STATE_HOME" : "XDG_CACHE_HOME");
  if (!base || !base->starts_with('/')) {
    const auto home = home_folder();
    if (!home) return std::nullopt;
    base = join_path(*home, homes ? ".local/state" : ".cache");
  }
  return *base + (homes ? "/sandlock/homes" : "/sandlock");
}

std::string store_key(std::string_view path) {
  return cat(key_of(path), kCacheSuffix);
}

std::optional<std::string> project_cache() {
  const auto root = store_root(Store::Caches);
  const auto here = real_path(".");
  if (!root || !here) return std::nullopt;
  return join_path(*root, store_key(*here));
}

std::vector<ProjectFolder> project_folders(Store store) {
  std::vector<ProjectFolder> found;
  if (const auto root = store_root(store)) collect_caches(*root, "", found);
  return found;
}

}  // namespace sandlock::profile
