// --fs-deny, --fs-hide and --fs-protect: from patterns to narrower grants, pins and covers.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "view/draft.hpp"
#include "view/exceptions.hpp"

namespace sandlock::view {

// Works on host paths, so that a rule holds wherever the sandbox is shown the same file.
class Guards {
 public:
  using Cover = confine::Cover;

  Guards(const Policy& policy, Draft& draft);

  // Guards one more path of the host's, which may hold links, and returns where it leads.
  Place add_path(Cover cover, const std::string& path);
  // The same for a folder that cannot be listed, if the workload could get into it.
  void add_closed_folder(Cover cover, const std::string& host);
  // Keeps the folders and links on the way to a path of the host's from being renamed or removed.
  Place pin(const std::string& path);
  // Keeps a commit from writing a path of the host's.
  void withhold(const std::string& host);
  // Keeps one of our own folders from a sandbox that could write it.
  void shield(const std::string& host);

  // Shows a folder though it lies in one that is shielded.
  void unshield(const std::string& host);

  // Keeps the file of --audit from being changed.
  void seal(const std::string& host);

  // By the guards so far.
  [[nodiscard]] Cover cover_of(const std::string& host) const;
  [[nodiscard]] const Exceptions& exceptions() const { return exceptions_; }
  // For a commit to obey: each pattern, and each path that one led to.
  [[nodiscard]] std::vector<std::string> patterns() const;
  // The paths that have this guard or a stricter one.
  [[nodiscard]] std::vector<std::string> paths_with(Cover least) const;
  // The excepted paths that exist.
  [[nodiscard]] std::vector<std::string> open() const { return {open_.begin(), open_.end()}; }

  // Uses mounts if `mounting` says that there will be some anyway, or if Landlock is not enough.
  void apply(bool mounting);
  // In place of that, for a draft that is guarded by name.
  rules::NamedGuards apply_by_name();

 private:
  [[nodiscard]] bool meets_a_mount(const std::string& host_pattern) const;
  void add(Cover cover, const std::string& pattern);
  bool take(Cover cover, const Matches& matches, const PathMap& map);
  bool take_place(Cover cover, const Place& place, const PathMap& map);
  void name(Cover cover, const Matches& matches, const PathMap& map);
  void fix_stand_ins();
  void fix_stand_in(const std::string& host);
  void raise(const std::string& host, Cover cover);
  void refuse_covered_mounts() const;
  void narrow_grants();
  void move_protection_into_reach();
  void pin_ways_to_mounts();
  void split_grants(const confine::Covers& needed);
  [[nodiscard]] confine::Covers needed_covers() const;
  [[nodiscard]] bool holds_exception(const std::string& host) const;
  [[nodiscard]] bool is_stand_in(const std::string& host) const;

  Draft& draft_;
  Exceptions exceptions_;
  confine::Covers covers_;
  std::set<std::string> open_;
  std::set<std::string> passed_;  // the folders and links on the way to what is covered
  std::set<std::string> patterns_;
  rules::NamedGuards named_;
  std::vector<std::string> absent_;  // plain denied paths that do not exist
};

}  // namespace sandlock::view
