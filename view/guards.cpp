#include "view/guards.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "base/glob.hpp"
#include "base/hard_links.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock::view {
namespace {

using confine::Cover;
using confine::flag_of;
using rules::Grant;
using rules::Level;

constexpr std::string_view kLaterCure = " without --fs-broker";

// Its owner can open a closed folder with chmod, and anyone can guess the names in one that may be
// searched but not listed.
bool could_be_entered(const std::string& host) {
  struct stat info{};
  return stat(host.c_str(), &info) == 0 &&
         (info.st_uid == geteuid() || access(host.c_str(), X_OK) == 0);
}

}  // namespace

Guards::Guards(const Policy& policy, Draft& draft) : draft_(draft), exceptions_(policy, draft) {
  for (const std::string& pattern : policy.fs_denied) add(Cover::Denied, pattern);
  for (const std::string& pattern : policy.fs_hidden) add(Cover::Hidden, pattern);
  for (const std::string& pattern : policy.fs_protected) add(Cover::Frozen, pattern);
  for (const std::string& host : exceptions_.matches(draft_.map.of_host(), !draft_.by_name)) {
    open_.insert(host);
  }
  refuse_covered_mounts();
  if (!draft_.workdir) return;
  const std::string folder = draft_.map.host(draft_.workdir->path);
  if (const Cover cover = cover_of(folder); cover != Cover::Open) {
    throw PolicyError(cat(flag_of(cover), " covers all of --workdir"));
  }
  pin(parent_path(folder));  // or the commit could be led to another folder
}

void Guards::refuse_covered_mounts() const {
  for (const auto& [inside, source] : draft_.map.shown()) {
    for (const std::string& host : {source, draft_.map.host(parent_path(inside))}) {
      if (const Cover cover = cover_of(host); cover >= Cover::Hidden) {
        throw PolicyError(cat(flag_of(cover), " covers all of ", quote(inside)));
      }
    }
  }
}

bool Guards::meets_a_mount(const std::string& host_pattern) const {
  if (draft_.is_moved(host_pattern)) return true;
  if (draft_.map.host("/") == "/") return false;
  // In another root, even a mount under its own name is not found from the caller's folder.
  const auto meets = [&](const std::string& base) {
    return std::ranges::any_of(draft_.mount_sources, [&](const Place& source) {
      return is_within(base, source.path) || is_within(source.path, base);
    });
  };
  // A wildcard may match a link that leads there.
  const Matches matches = draft_.map.of_host().glob(host_pattern, "/", /*walks=*/false);
  return std::ranges::any_of(matches.starts | std::views::keys, meets);
}

void Guards::add(Cover cover, const std::string& pattern) {
  const auto warn = [&](std::string_view text) {
    draft_.warnings.push_back(cat(flag_of(cover), ' ', quote(pattern), ' ', text));
  };
  // "Here" may mean the caller's folder or the command's, and covering both is safe.
  const bool relative = !pattern.starts_with('/');
  const std::string here = relative ? absolute_path(".") : "/";
  const bool walks = !draft_.by_name;
  const Matches matches = draft_.map.glob(pattern, draft_.cwd, walks);
  bool found = take(cover, matches, draft_.map);
  if (relative && here != draft_.cwd && draft_.map.host("/") == "/") {
    found = take(cover, draft_.map.glob(pattern, here, walks), draft_.map) || found;
  }
  // It may also be the host's name for something that is shown elsewhere.
  if (const PathMap host = draft_.map.of_host();
      draft_.map.shown().size() > 1 && meets_a_mount(host.resolve(join_path(here, pattern)).path)) {
    found = take(cover, host.glob(pattern, here, walks), host) || found;
  }
  if (draft_.by_name) return;

  if (matches.folders_walked > 0) {
    warn(cat("took a walk of ", matches.folders_walked, " folders"));
  }
  const std::string base = draft_.map.host(matches.base.path);
  const bool plain = matches.pattern == matches.base.path;
  const bool protects = cover == Cover::Frozen;
  if (!found && plain && cover == Cover::Denied && !draft_.is_writable(base)) {
    if (!exceptions_.covers(base)) absent_.push_back(base);
  } else if (!found && (protects ? draft_.is_writable(base) : draft_.is_granted(base))) {
    warn(cat(plain ? "does not exist, and is not covered if it is created"
                   : "matches nothing; paths created later are not covered",
             kLaterCure));
  } else if (!plain && protects && draft_.is_writable(base) && !draft_.workdir) {
    warn(cat("does not cover paths created later", kLaterCure));
  }
}

void Guards::name(Cover cover, const Matches& matches, const PathMap& map) {
  for (const std::string& link : matches.base.links) passed_.insert(map.host(link));
  for (const auto& [base, rest] : matches.starts) {
    named_.add(map.host(base), rest, cover);
    if (rest.empty()) continue;
    // Past a mount point, the rest of the pattern holds for the mount's source.
    for (const auto& [inside, source] : map.shown()) {
      if (inside == base || !is_within(inside, base)) continue;
      for (const std::string& more : pattern_remainders(rest, rebase(inside, base, "/"))) {
        if (more.empty()) {
          take_place(cover, map.resolve(inside), map);
        } else {
          named_.add(source, more, cover);
        }
      }
    }
  }
}

bool Guards::take(Cover cover, const Matches& matches, const PathMap& map) {
  if (draft_.by_name) name(cover, matches, map);
  patterns_.insert(matches.pattern);
  patterns_.insert(matches.detours.begin(), matches.detours.end());
  bool found = false;
  for (const Place& place : matches.places) {
    if (!take_place(cover, place, map)) continue;
    found = true;
    if (!pattern_covers(matches.pattern, place.path) && !exceptions_.lifts(place, map)) {
      patterns_.insert(place.path);
    }
  }
  return found;
}

// False if it counts as no match.
bool Guards::take_place(Cover cover, const Place& place, const PathMap& map) {
  if (exceptions_.lifts(place, map)) return true;
  const std::string host = map.host(place.path);
  // A stand-in is meant to be read, and the file beneath it is the one to hide.
  if (cover == Cover::Hidden && place.kind == Place::Kind::File && is_stand_in(host)) {
    named_.stand_ins.insert(host);
    if (map.shown().contains(place.path)) add_path(cover, map.beneath(place.path));
    return true;
  }
  if (place.kind == Place::Kind::Closed) {
    if (!could_be_entered(host)) return false;
    draft_.warnings.push_back(
        cat(flag_of(cover), " cannot look into ", quote(place.path), ", so it covers all of it"));
  } else if (!draft_.by_name) {
    if (const auto linked = find_hard_links(host); !linked.empty()) {
      const std::string file = rebase(linked.front().first, host, place.path);
      draft_.warnings.push_back(
          cat(flag_of(cover), ' ', quote(file), " has other hard links, which are not covered"));
    }
  }
  raise(host, cover);
  for (const std::string& step : place.trail) passed_.insert(map.host(step));
  for (const auto& [inside, source] : map.shown()) {
    if (is_within(inside, place.path)) raise(source, cover);
  }
  return true;
}

// Whether --fs-mount shows this file in place of another that exists.
bool Guards::is_stand_in(const std::string& host) const {
  return std::ranges::any_of(draft_.map.shown(), [&](const auto& mount) {
    const auto& [inside, source] = mount;
    return source == host && inside != host &&
           access(draft_.map.beneath(inside).c_str(), F_OK) == 0;
  });
}

// Or one run could swap it for a link, and have the next one shown any file.
void Guards::fix_stand_in(const std::string& host) {
  for (const Place& source : draft_.mount_sources) {
    if (source.path != host) continue;
    for (const std::string& link : source.links) {
      if (!draft_.is_writable(parent_path(link))) continue;
      throw PolicyError(cat("--fs-mount: ", quote(link), " is a link that a sandbox may have ",
                            "planted; name the stand-in itself"));
    }
  }
  pin(host);
  passed_.insert(host);
}

// Of two guards on one path, the stricter stands.
void Guards::raise(const std::string& host, Cover cover) {
  covers_[host] = std::max(covers_[host], cover);
}

Place Guards::add_path(Cover cover, const std::string& path) {
  const PathMap host;
  Place place = host.resolve(path);
  const bool is_beyond_mounts = place.kind == Place::Kind::Missing && !draft_.by_name;
  if (is_beyond_mounts || exceptions_.lifts(place, host)) return place;
  if (take_place(cover, place, host)) withhold(place.path);
  return place;
}

void Guards::add_closed_folder(Cover cover, const std::string& host) {
  const PathMap map;
  Place place = map.resolve(host);
  place.kind = Place::Kind::Closed;
  take_place(cover, place, map);
}

Place Guards::pin(const std::string& path) {
  Place place = PathMap().resolve(path);
  passed_.insert(place.trail.begin(), place.trail.end());
  return place;
}

void Guards::withhold(const std::string& host) {
  for (const std::string& inside : draft_.map.aliases(host)) patterns_.insert(escape_glob(inside));
}

void Guards::shield(const std::string& host) {
  // Under another root, not even a later grant reaches what is out of sight.
  const bool is_out_of_sight = draft_.map.host("/") != "/" && draft_.map.aliases(host).empty();
  const bool is_exposed = is_out_of_sight ? draft_.is_writable(host) : draft_.may_be_written(host);
  if (!is_exposed || !pin(host).exists()) return;
  named_.shields.push_back(host);
  std::erase_if(covers_, [&](const auto& entry) { return is_within(entry.first, host); });
  raise(host, Cover::Denied);
  std::erase_if(open_, [&](const std::string& path) { return is_within(path, host); });
}

void Guards::unshield(const std::string& host) {
  if (cover_of(parent_path(host)) == Cover::Open) return;
  if (draft_.by_name) {
    throw PolicyError(
        cat("with --image, the broker cannot keep the images from a grant that holds ",
            quote(parent_path(parent_path(host))), "; grant less"));
  }
  open_.insert(host);
}

void Guards::seal(const std::string& host) {
  if (!draft_.may_be_written(host)) return;
  if (exceptions_.covers(host)) {
    throw PolicyError(cat("--fs-except would let the sandbox write --audit ", quote(host),
                          "; keep the file somewhere else"));
  }
  add_path(Cover::Frozen, host);
}

Cover Guards::cover_of(const std::string& host) const {
  Cover strictest = Cover::Open;
  for (std::string path = host;; path = parent_path(path)) {
    if (const auto found = covers_.find(path); found != covers_.end()) {
      strictest = std::max(strictest, found->second);
    }
    if (path == "/" || open_.contains(path)) return strictest;
  }
}

bool Guards::holds_exception(const std::string& host) const {
  const auto goes_below = [&](const std::string& one) { return pattern_goes_below(one, host); };
  if (draft_.by_name && std::ranges::any_of(exceptions_.patterns(), goes_below)) return true;
  return std::ranges::any_of(open_, [&](const std::string& open) { return is_within(open, host); });
}

std::vector<std::string> Guards::patterns() const {
  return {patterns_.begin(), patterns_.end()};
}

std::vector<std::string> Guards::paths_with(Cover least) const {
  std::vector<std::string> found;
  for (const auto& [host, cover] : covers_) {
    if (cover >= least) found.push_back(host);
  }
  return found;
}

// A grant that has an exception inside it is left to the mounts.
void Guards::narrow_grants() {
  std::erase_if(draft_.grants, [&](const Grant& grant) {
    const std::string host = draft_.map.host(grant.path);
    const Cover cover = cover_of(host);
    if (cover < Cover::Hidden || holds_exception(host)) return false;
    if (cover == Cover::Hidden && cover_of(parent_path(host)) < Cover::Hidden) return false;
    if (!grant.optional) {
      draft_.warnings.push_back(
          cat(quote(grant.path), " is granted but ", cover == Cover::Denied ? "denied" : "hidden"));
    }
    return true;
  });
  for (Grant& grant : draft_.grants) {
    const std::string host = draft_.map.host(grant.path);
    if (grant.level == Level::Write && cover_of(host) != Cover::Open && !holds_exception(host)) {
      grant.level = Level::Read;
    }
  }
}

// Those that are in reach, and that no guard above them makes idle.
confine::Covers Guards::needed_covers() const {
  confine::Covers needed;
  for (const auto& [host, cover] : covers_) {
    const Cover above = host == "/" ? cover : cover_of(parent_path(host));
    const bool holds_grant = std::ranges::any_of(draft_.grants, [&](const Grant& grant) {
      return holds_exception(host) && is_within(draft_.map.host(grant.path), host);
    });
    if (cover > above && above < Cover::Hidden && (draft_.is_granted(host) || holds_grant)) {
      needed[host] = cover;
    }
  }
  for (const std::string& host : open_) {
    if (confine::cover_of(needed, host) != Cover::Open) needed[host] = Cover::Open;
  }
  return needed;
}

// Landlock alone closes contents. But it leaves a folder's names listable, and in /proc it would
// close the sandbox's own processes too, so those get a mask.
void Guards::split_grants(const confine::Covers& needed) {
  for (const auto& [host, cover] : needed) {
    const bool folder = PathMap().resolve(host).kind == Place::Kind::Folder;
    if (cover == Cover::Denied && (folder || is_within(host, "/proc"))) {
      draft_.view.covers[host] = cover;
    }
  }
  for (const std::string& host : absent_) raise(host, Cover::Denied);
  const std::vector<std::string> closed = paths_with(Cover::Denied);
  for (Grant& grant : draft_.grants) {
    for (const std::string& host : closed) {
      if (is_within(host, "/proc") && !draft_.view.covers.empty()) continue;
      if (is_within(host, grant.path)) grant.except.push_back(host);
    }
  }
}

void Guards::fix_stand_ins() {
  for (const auto& [inside, source] : draft_.map.shown()) {
    if (inside != source && cover_of(draft_.map.beneath(inside)) == Cover::Hidden)
      fix_stand_in(source);
  }
}

// The broker knows a mount by its path, which a rename of a folder above it would change.
void Guards::pin_ways_to_mounts() {
  for (const std::string& inside : draft_.map.shown() | std::views::keys) {
    for (std::string above = parent_path(inside); above != "/"; above = parent_path(above)) {
      passed_.insert(draft_.map.host(above));
    }
  }
  for (const Grant& grant : draft_.grants) {
    for (std::string above = parent_path(grant.path); draft_.is_private(above);
         above = parent_path(above)) {
      passed_.insert(draft_.map.host(above));
    }
  }
}

rules::NamedGuards Guards::apply_by_name() {
  narrow_grants();
  fix_stand_ins();
  pin_ways_to_mounts();
  for (const auto& [host, cover] : covers_) named_.add(host, "", cover);
  named_.pinned = passed_;
  named_.exceptions = exceptions_.patterns();
  return named_;
}

// A protected folder may be out of reach, or be the root, which no mount can cover. Its guard then
// moves to the mounts and the writable grants in it.
void Guards::move_protection_into_reach() {
  for (const std::string& source : draft_.map.shown() | std::views::values) {
    if (cover_of(source) == Cover::Frozen) raise(source, Cover::Frozen);
  }
  for (const Grant& grant : draft_.grants) {
    const std::string host = draft_.map.host(grant.path);
    if (grant.level != Level::Write || cover_of(host) != Cover::Frozen) continue;
    if (host == "/") {
      throw PolicyError(
          "--fs-protect / with --fs-except cannot hold beside -w /; give -r /, and -w for each "
          "exception");
    }
    raise(host, Cover::Frozen);
  }
  std::erase_if(covers_, [&](const auto& entry) {
    return entry.second == Cover::Frozen && (entry.first == "/" || !draft_.is_granted(entry.first));
  });
}

void Guards::apply(bool mounting) {
  narrow_grants();
  fix_stand_ins();
  move_protection_into_reach();
  // What an earlier sandbox deleted is out of sight, and has no place for a mount.
  const auto is_gone = [&](const std::string& host) { return draft_.map.stored(host).empty(); };
  std::erase_if(covers_, [&](const auto& entry) { return is_gone(entry.first); });
  std::erase_if(passed_, is_gone);
  std::erase_if(open_, is_gone);
  confine::View& view = draft_.view;
  for (const std::string& host : passed_) {
    if (host != "/" && draft_.is_writable(parent_path(host))) view.pinned.push_back(host);
  }
  confine::Covers needed = needed_covers();
  const auto is_beyond_landlock = [&](const auto& entry) {
    const auto& [host, cover] = entry;
    return cover == Cover::Hidden || cover == Cover::Open || draft_.is_writable(host);
  };
  if (!mounting && view.pinned.empty() && std::ranges::none_of(needed, is_beyond_landlock)) {
    return split_grants(needed);
  }

  for (const std::string& host : absent_) {
    if (!draft_.is_granted(host)) continue;
    draft_.warnings.push_back(cat(flag_of(Cover::Denied), ' ', quote(host),
                                  " does not exist, and is not covered if it is created",
                                  kLaterCure));
  }
  view.covers = std::move(needed);
}

}  // namespace sandlock::view
