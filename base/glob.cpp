#include "base/glob.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"

namespace sandlock {
namespace {

struct Reach {
  bool covers = false;
  bool passes = false;
  std::vector<std::string_view> remainders;
};

Reach follow(std::string_view pattern, std::string_view path) {
  std::vector<std::string_view> names = split(path, '/');
  std::erase(names, "");
  // Whether the pattern so far can match exactly the first n names.
  std::vector<char> reached(names.size() + 1);
  reached.front() = 1;
  Reach reach;
  for (const std::string_view part : split(pattern, '/')) {
    if (part.empty()) continue;
    if (part == "**") std::fill(std::ranges::find(reached, 1), reached.end(), 1);
    if (reached.back() != 0)
      reach.remainders.push_back(pattern.substr(part.data() - pattern.data()));
    if (part == "**") continue;
    for (size_t n = names.size(); n > 0; --n) {
      reached[n] = static_cast<char>(reached[n - 1] != 0 && name_matches(part, names[n - 1]));
    }
    reached.front() = 0;
    reach.passes = reach.passes || reached.back() != 0;
  }
  reach.covers = std::ranges::find(reached, 1) != reached.end();
  return reach;
}

}  // namespace

bool has_wildcard(std::string_view pattern) {
  return pattern.find_first_of("*?[\\") != std::string_view::npos;
}

bool name_matches(std::string_view pattern, std::string_view name) {
  return pattern == name || (has_wildcard(pattern) && fnmatch(std::string(pattern).c_str(),
                                                              std::string(name).c_str(), 0) == 0);
}

bool pattern_covers(std::string_view pattern, std::string_view path) {
  return follow(pattern, path).covers;
}

bool pattern_passes(std::string_view pattern, std::string_view path) {
  return follow(pattern, path).passes;
}

bool pattern_goes_below(std::string_view pattern, std::string_view folder) {
  return !follow(pattern, folder).remainders.empty();
}

std::vector<std::string> pattern_remainders(std::string_view pattern, std::string_view path) {
  const Reach reach = follow(pattern, path);
  if (reach.covers) return {""};
  return {reach.remainders.begin(), reach.remainders.end()};
}

}  // namespace sandlock
