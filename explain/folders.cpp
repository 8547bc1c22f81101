#include "explain/folders.hpp"

#include <algorithm>
#include <map>

#include "base/path.hpp"
#include "base/text.hpp"
#include "explain/sensitive.hpp"
#include "policy/profile/marked_paths.hpp"

namespace sandlock::explain {
namespace {

constexpr size_t kManyEntries = 8;
constexpr std::string_view kSharedInHome =
    ".cache .config .local .local/share .local/state Desktop Documents Downloads";

}  // namespace

std::string real_home() {
  return real_path(home_folder().value_or("")).value_or("");
}

bool is_shared(const std::string& folder) {
  const std::string home = real_home();
  return profile::covers_home(folder) || parent_path(folder) == "/" || folder == "/var/tmp" ||
         std::ranges::any_of(words(kSharedInHome), [&](std::string_view place) {
           return folder == join_path(home, place);
         });
}

bool is_tool_state(const std::string& path) {
  const std::string home = real_home();
  return !home.empty() && path.starts_with(join_path(home, "."));
}

bool is_held(const Paths& folders, std::string path) {
  for (; !folders.contains(path); path = parent_path(path)) {
    if (path.size() <= 1) return false;
  }
  return true;
}

void drop_nested(Paths& paths) {
  std::erase_if(paths, [&](const std::string& path) {
    return path != "/" && is_held(paths, parent_path(path));
  });
}

void gather_reads(Paths& paths) {
  drop_nested(paths);
  std::map<std::string, Paths> used;
  for (const std::string& read : paths) {
    for (std::string path = read; path.size() > 1; path = parent_path(path)) {
      used[parent_path(path)].insert(path);
    }
  }
  const std::string here = real_path(".").value_or("/");
  Paths sensitive;
  // Deepest first, so that the innermost folder that will do is taken.
  for (auto at = used.rbegin(); at != used.rend(); ++at) {
    const auto& [folder, entries] = *at;
    const auto first = paths.lower_bound(folder + '/');
    const auto last = paths.lower_bound(folder + static_cast<char>('/' + 1));
    // In the project itself, files count however deep they lie.
    const bool in_project = is_within(folder, here) && !is_shared(here);
    const size_t count =
        std::max<size_t>(entries.size(), in_project ? std::distance(first, last) : 0);
    const bool packages = folder.ends_with("/node_modules");
    if (count < kManyEntries && !packages) continue;
    const auto inner = sensitive.lower_bound(folder + '/');
    const bool holds_one = inner != sensitive.end() && is_within(*inner, folder);
    if (is_shared(folder) || (holds_one && !packages)) continue;
    if (sensitivity(folder, false).empty()) {
      paths.erase(first, last);
      paths.insert(folder);
    } else {
      sensitive.insert(folder);
    }
  }
}

bool is_dispensable(const std::string& path) {
  return path.ends_with("/__pycache__") || parent_path(path).ends_with("/__pycache__") ||
         path.starts_with("/tmp/hsperfdata_") ||
         (is_within(path, "/proc") && path.ends_with("/coredump_filter"));
}

}  // namespace sandlock::explain
