#include "view/guards.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "sandlock/error.hpp"
#include "view/probe.hpp"

namespace sandlock::view {
namespace {

using rules::Grant;
using rules::Level;

constexpr std::string_view kDeny = "--fs-deny";
constexpr std::string_view kProtect = "--fs-protect";

bool covers(const std::set<std::string>& folders, std::string path) {
  for (; !folders.contains(path); path = parent_path(path)) {
    if (path == "/") return false;
  }
  return true;
}

// Its owner can open a closed folder with chmod, and anyone can guess the names in one that may be
// searched but not listed.
bool could_be_entered(const std::string& host) {
  struct stat info{};
  return stat(host.c_str(), &info) == 0 &&
         (info.st_uid == geteuid() || access(host.c_str(), X_OK) == 0);
}

bool has_other_names(const std::string& host) {
  struct stat info{};
  return lstat(host.c_str(), &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink > 1;
}

}  // namespace

Guards::Guards(const Policy& policy, Draft& draft) : draft_(draft) {
  for (const std::string& pattern : policy.fs_denied) add(kDeny, pattern, denied_);
  for (const std::string& pattern : policy.fs_protected) add(kProtect, pattern, protected_);
  for (const auto& [inside, host] : draft_.map.shown()) {
    refuse_if_hidden(quote(inside), host);
    refuse_if_hidden(quote(inside), draft_.map.host(parent_path(inside)));
  }
  if (!draft_.workdir) return;
  const std::string folder = draft_.map.host(draft_.workdir->path);
  refuse_if_hidden("--workdir", folder);
  if (covers(protected_, folder)) throw PolicyError("--fs-protect covers all of --workdir");
  // Or the commit could be led to another folder.
  for (const std::string& step : PathMap().resolve(parent_path(folder)).trail) passed_.insert(step);
}

void Guards::refuse_if_hidden(std::string_view what, const std::string& host) const {
  if (covers(denied_, host)) throw PolicyError(cat("--fs-deny covers all of ", what));
}

void Guards::add(std::string_view flag, const std::string& pattern, std::set<std::string>& into) {
  const auto warn = [&](std::string_view text) {
    draft_.warnings.push_back(cat(flag, ' ', quote(pattern), ' ', text));
  };
  // "Here" may mean the caller's folder or the command's, and covering both is safe.
  const bool relative = !pattern.starts_with('/');
  const std::string here = relative ? absolute_path(".") : "/";
  const Matches matches = draft_.map.glob(pattern, draft_.cwd);
  bool found = take(flag, matches, draft_.map, into);
  if (relative && here != draft_.cwd && draft_.map.host("/") == "/") {
    found = take(flag, draft_.map.glob(pattern, here), draft_.map, into) || found;
  }
  // It may also be the host's name for something that is shown elsewhere.
  if (const PathMap host; draft_.map.shown().size() > 1 &&
                          draft_.is_moved(host.resolve(join_path(here, pattern)).path)) {
    found = take(flag, host.glob(pattern, here), host, into) || found;
  }

  if (matches.folders_walked > 0) {
    warn(cat("took a walk of ", matches.folders_walked, " folders"));
  }
  const std::string base = draft_.map.host(matches.base.path);
  const bool plain = matches.pattern == matches.base.path;
  if (!found && plain && flag == kDeny && !draft_.is_writable(base)) {
    absent_.push_back(base);
  } else if (!found && (flag == kDeny ? draft_.is_granted(base) : draft_.is_writable(base))) {
    warn(plain ? "does not exist, and is not covered if it is created"
               : "matches nothing; paths created later are not covered");
  } else if (!plain && flag == kProtect && draft_.is_writable(base) && !draft_.workdir) {
    warn("does not cover paths created later");
  }
}

bool Guards::take(std::string_view flag, const Matches& matches, const PathMap& map,
                  std::set<std::string>& into) {
  patterns_.insert(matches.pattern);
  patterns_.insert(matches.detours.begin(), matches.detours.end());
  bool found = false;
  for (const Place& place : matches.places) {
    const std::string host = map.host(place.path);
    if (place.kind == Place::Kind::Closed) {
      if (!could_be_entered(host)) continue;
      draft_.warnings.push_back(
          cat(flag, " cannot look into ", quote(place.path), ", so it covers all of it"));
    } else if (has_other_names(host)) {
      draft_.warnings.push_back(
          cat(flag, ' ', quote(place.path), " has other hard links, which are not covered"));
    }
    found = true;
    into.insert(host);
    if (!pattern_covers(matches.pattern, place.path)) patterns_.insert(place.path);
    for (const std::string& step : place.trail) passed_.insert(map.host(step));
    for (const auto& [inside, source] : map.shown()) {
      if (is_within(inside, place.path)) into.insert(source);
    }
  }
  return found;
}

std::vector<std::string> Guards::patterns() const {
  return {patterns_.begin(), patterns_.end()};
}

void Guards::shield(const std::string& host) {
  if (!draft_.is_writable(host)) return;
  const Place place = PathMap().resolve(host);
  if (!place.exists()) return;
  denied_.insert(host);
  passed_.insert(place.trail.begin(), place.trail.end());
}

void Guards::narrow_grants() {
  std::erase_if(draft_.grants, [&](const Grant& grant) {
    if (!covers(denied_, draft_.map.host(grant.path))) return false;
    if (!grant.optional)
      draft_.warnings.push_back(cat(quote(grant.path), " is granted but denied"));
    return true;
  });
  for (Grant& grant : draft_.grants) {
    if (grant.level == Level::Write && covers(protected_, draft_.map.host(grant.path))) {
      grant.level = Level::Read;
    }
  }
}

// Landlock alone closes contents. But it leaves a folder's names listable, and in /proc it would
// close the sandbox's own processes too, so those get a mask if the host has namespaces.
void Guards::split_grants() {
  std::set<std::string> awkward;
  for (const std::string& host : denied_) {
    const bool folder = PathMap().resolve(host).kind == Place::Kind::Folder;
    if ((folder || is_within(host, "/proc")) && is_outermost(denied_, host)) awkward.insert(host);
  }
  confine::View masks{.identity = identity_for_mounting(),
                      .hidden = {awkward.begin(), awkward.end()}};
  const bool masked = !awkward.empty() && !try_view(masks);
  if (masked) draft_.view.hidden = std::move(masks.hidden);

  for (const std::string& host : masked ? std::set<std::string>() : awkward) {
    draft_.warnings.push_back(cat(
        kDeny, ' ', quote(host), ": with no namespace to use, ",
        is_within(host, "/proc") ? "/proc/self is closed too" : "the names in it can be listed"));
  }
  denied_.insert(absent_.begin(), absent_.end());
  for (Grant& grant : draft_.grants) {
    for (const std::string& host : denied_) {
      if (masked && is_within(host, "/proc")) continue;
      if (is_within(host, grant.path)) grant.except.push_back(host);
    }
  }
}

bool Guards::is_outermost(const std::set<std::string>& all, const std::string& host) const {
  return host != "/" && !covers(all, parent_path(host)) && draft_.is_granted(host);
}

void Guards::apply(bool mounting) {
  narrow_grants();
  // A mount shows part of a protected folder even where the folder itself is out of reach.
  for (const auto& [inside, source] : draft_.map.shown()) {
    if (covers(protected_, source)) protected_.insert(source);
  }
  std::erase_if(protected_, [&](const std::string& host) { return !draft_.is_granted(host); });
  confine::View& view = draft_.view;
  const auto is_writable = [&](const std::string& host) { return draft_.is_writable(host); };
  for (const std::string& host : passed_) {
    if (host != "/" && is_writable(parent_path(host))) view.pinned.push_back(host);
  }
  mounting = mounting || !view.pinned.empty() || std::ranges::any_of(denied_, is_writable) ||
             std::ranges::any_of(protected_, is_writable);

  if (!mounting) return split_grants();

  for (const std::string& host : absent_) {
    if (!draft_.is_granted(host)) continue;
    draft_.warnings.push_back(
        cat(kDeny, ' ', quote(host), " does not exist, and is not covered if it is created"));
  }
  for (const std::string& host : protected_) {
    if (is_outermost(protected_, host)) view.frozen.push_back(host);
  }
  for (const std::string& host : denied_) {
    if (is_outermost(denied_, host)) view.hidden.push_back(host);
  }
}

}  // namespace sandlock::view
