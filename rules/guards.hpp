// Guards that go by name, so that they also cover what does not exist yet.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace sandlock::rules {

// What a guard puts over a path.
enum class Cover : std::uint8_t {
  Open,    // the path as it was, inside one of the others
  Frozen,  // read-only
  Hidden,  // readable and empty
  Denied,  // closed
};

// Every path is the host's, absolute and free of links. Each entry holds for all below it too.
struct NamedGuards {
  struct Pattern {
    std::string text;
    std::string base;  // the folder that its plain names lead to
    Cover cover;
    std::string part;  // every match holds this, which saves most paths the matching
  };

  std::map<std::string, Cover, std::less<>> paths;
  std::vector<Pattern> patterns;
  std::set<std::string> pinned;         // these alone cannot be renamed or removed
  std::set<std::string> stand_ins;      // never hidden
  std::vector<std::string> exceptions;  // patterns, which lift all of the above
  std::vector<std::string> shields;     // denied even so
  std::vector<std::string> own;         // the sandbox's private folders, where nothing is guarded

  // `rest` is the pattern's part from its first wildcard on, and may be empty.
  void add(const std::string& base, const std::string& rest, Cover cover);

  [[nodiscard]] Cover cover_of(const std::string& path) const;
  [[nodiscard]] bool is_own(const std::string& path) const;
  [[nodiscard]] bool lifts(const std::string& path) const;
  // Whether a link here would lead a guard's name somewhere else.
  [[nodiscard]] bool is_on_the_way(const std::string& path) const;
  [[nodiscard]] bool may_guard_below(const std::string& folder) const;
  [[nodiscard]] bool hides_any() const;
  // The same guards for paths in lower case.
  [[nodiscard]] NamedGuards folded() const;

 private:
  [[nodiscard]] bool names_path_below(const std::string& folder) const;
};

}  // namespace sandlock::rules
