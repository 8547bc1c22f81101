#include "rules/guards.hpp"

#include <algorithm>
#include <ranges>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::rules {
namespace {

bool any_holds(const std::vector<std::string>& folders, const std::string& path) {
  return std::ranges::any_of(folders, [&](const auto& folder) { return is_within(path, folder); });
}

std::string longest_plain_part(std::string pattern) {
  if (pattern.find_first_of("[\\") != std::string::npos) return "";
  std::ranges::replace_if(pattern, [](char letter) { return letter == '*' || letter == '?'; }, '/');
  return std::string(std::ranges::max(split(pattern, '/'), {}, &std::string_view::size));
}

}  // namespace

void NamedGuards::add(const std::string& base, const std::string& rest, Cover cover) {
  if (rest.empty()) {
    paths[base] = std::max(paths[base], cover);
  } else {
    patterns.push_back({join_path(escape_glob(base), rest), base, cover, longest_plain_part(rest)});
  }
}

bool NamedGuards::is_own(const std::string& path) const {
  return any_holds(own, path);
}

bool NamedGuards::lifts(const std::string& path) const {
  return std::ranges::any_of(exceptions,
                             [&](const std::string& one) { return pattern_covers(one, path); });
}

Cover NamedGuards::cover_of(const std::string& path) const {
  if (is_own(path)) return Cover::Open;
  if (any_holds(shields, path)) return Cover::Denied;
  Cover strictest = Cover::Open;
  const auto raise = [&](Cover cover) {
    if (cover != Cover::Hidden || !stand_ins.contains(path)) strictest = std::max(strictest, cover);
  };
  for (std::string_view above = path;;
       above = above.substr(0, std::max<size_t>(above.rfind('/'), 1))) {
    if (const auto found = paths.find(above); found != paths.end()) raise(found->second);
    if (above.size() <= 1) break;
  }
  for (const Pattern& pattern : patterns) {
    if (path.find(pattern.part) != std::string::npos && is_within(path, pattern.base) &&
        pattern_covers(pattern.text, path)) {
      raise(pattern.cover);
    }
  }
  return strictest == Cover::Open || lifts(path) ? Cover::Open : strictest;
}

bool NamedGuards::names_path_below(const std::string& folder) const {
  const auto next = paths.lower_bound(join_path(folder, ""));
  return (next != paths.end() && is_within(next->first, folder)) ||
         std::ranges::any_of(shields, [&](const auto& one) { return is_within(one, folder); });
}

bool NamedGuards::is_on_the_way(const std::string& path) const {
  if (is_own(path) || lifts(path)) return false;
  return names_path_below(path) || std::ranges::any_of(patterns, [&](const Pattern& pattern) {
           return pattern_passes(pattern.text, path);
         });
}

bool NamedGuards::may_guard_below(const std::string& folder) const {
  if (is_own(folder)) return false;
  return names_path_below(folder) || std::ranges::any_of(patterns, [&](const Pattern& pattern) {
           return pattern_goes_below(pattern.text, folder);
         });
}

bool NamedGuards::hides_any() const {
  return std::ranges::count(paths | std::views::values, Cover::Hidden) > 0 ||
         std::ranges::count(patterns, Cover::Hidden, &Pattern::cover) > 0;
}

NamedGuards NamedGuards::folded() const {
  NamedGuards copy;
  for (const auto& [path, cover] : paths) copy.add(lower(path), "", cover);
  for (const auto& [text, base, cover, part] : patterns) {
    copy.patterns.push_back({lower(text), lower(base), cover, lower(part)});
  }
  for (const std::string& path : pinned) copy.pinned.insert(lower(path));
  for (const std::string& path : stand_ins) copy.stand_ins.insert(lower(path));
  for (const auto list : {&NamedGuards::exceptions, &NamedGuards::shields, &NamedGuards::own}) {
    for (const std::string& text : this->*list) (copy.*list).push_back(lower(text));
  }
  return copy;
}

}  // namespace sandlock::rules
