#include "view/exceptions.hpp"

#include <algorithm>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::view {
namespace {

// An absolute pattern on the host's paths.
std::string anchor(const Draft& draft, std::string_view pattern, const std::string& folder) {
  std::string base = pattern.starts_with('/') ? "/" : folder;
  std::string rest;
  for (const std::string_view part : split(pattern, '/')) {
    if (part.empty() || part == ".") continue;
    if (!rest.empty() || has_wildcard(part)) {
      rest += cat('/', part);
    } else if (part == "..") {
      base = parent_path(base);
    } else {
      const bool trusted = !draft.is_writable(draft.map.host(base));
      base = join_path(base, part);
      if (trusted) base = draft.map.resolve(base).path;
    }
  }
  return escape_glob(draft.map.host(base)) + rest;
}

}  // namespace

Exceptions::Exceptions(const Policy& policy, const Draft& draft) {
  for (const std::string& pattern : policy.fs_excepted) {
    patterns_.push_back(anchor(draft, pattern, draft.cwd));
    if (!pattern.starts_with('/') && draft.map.host("/") == "/") {
      patterns_.push_back(anchor(draft, pattern, absolute_path(".")));
    }
  }
  patterns_.erase(std::unique(patterns_.begin(), patterns_.end()), patterns_.end());
}

bool Exceptions::covers(const std::string& host) const {
  return std::ranges::any_of(patterns_,
                             [&](const std::string& one) { return pattern_covers(one, host); });
}

bool Exceptions::lifts(const Place& place, const PathMap& map) const {
  const auto is_excepted = [&](const std::string& inside) { return covers(map.host(inside)); };
  return is_excepted(place.path) || std::ranges::any_of(place.links, is_excepted);
}

std::vector<std::string> Exceptions::matches(const PathMap& host, bool walks) const {
  std::vector<std::string> found;
  for (const std::string& pattern : patterns_) {
    for (const Place& place : host.glob(pattern, "/", walks).places) {
      if (place.exists() && covers(place.path)) found.push_back(place.path);
    }
  }
  return found;
}

}  // namespace sandlock::view
