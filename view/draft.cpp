#include "view/draft.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/options.hpp"
#include "view/private_places.hpp"
#include "workspace/stack.hpp"

namespace sandlock::view {
namespace {

using rules::Grant;
using rules::Level;

// The user sees no such link, and would give whatever a sandbox had aimed it at.
void refuse_planted_link(const PathMap& map, std::string_view flag, const Place& place) {
  for (const std::string& link : place.links) {
    const std::string host = map.host(link);
    const bool is_of_own_root =
        map.host("/") != "/" && map.mount_of(link) == "/" && map.mount_of(place.path) == "/";
    if (is_of_own_root || map.stored(host) == host) continue;
    throw PolicyError(cat(flag, ": an earlier sandbox made the link ", quote(link),
                          "; if you mean ", quote(place.path), ", name that"));
  }
}

Place find_on_host(const PathMap& map, std::string_view flag, const std::string& path) {
  const PathMap host = map.of_host();
  Place place = host.resolve(absolute_path(path));
  refuse_planted_link(host, flag, place);
  if (!place.exists()) {
    throw PolicyError(cat(flag, ' ', quote(path), ": ",
                          describe_errno(place.kind == Place::Kind::Closed ? EACCES : ENOENT)));
  }
  return place;
}

Place require_folder(std::string_view flag, Place place) {
  if (place.kind == Place::Kind::Folder) return place;
  throw PolicyError(cat(flag, ' ', quote(place.path), " is not a folder"));
}

}  // namespace

Draft::Draft(const Policy& policy, const workspace::Record& origin)
    : adjustable(is_adjustable(policy)) {
  for (const workspace::Side side : {workspace::Side::Project, workspace::Side::Root}) {
    if (origin.layers(side).empty()) continue;
    map.lay_over(origin.lower(side), std::make_shared<workspace::Stack>(origin, side));
  }
  if (has_own_root(policy)) add_root(policy, origin);
  add_mounts(policy);
  for (const std::string& path : policy.fs_readable) {
    if (is_architecture_folder(path) && map.resolve(path).kind == Place::Kind::Missing) continue;
    grants.push_back({find("--fs-read", path).path, Level::Read});
  }
  for (const std::string& path : policy.fs_writable) {
    // Landlock's rule would hold for the same folder under its host name too.
    const std::string inside = find("--fs-write", path).path;
    grants.push_back({inside, is_in_read_only_mount(inside) ? Level::Read : Level::Write});
  }
  if (policy.workdir) {
    workdir = require_folder("--workdir", find("--workdir", *policy.workdir));
    if (is_in_read_only_mount(workdir->path)) throw PolicyError("--workdir is in a :ro mount");
    grants.push_back({workdir->path, Level::Write});
  }
  choose_cwd(policy);
  add_private_places(policy, *this);
  if (policy.private_home) add_private_home(policy, *this);
  if (policy.no_defaults || policy.image) return;
  for (Grant& grant : confine::default_grants()) {
    const Place place = map.resolve(grant.path);
    grant.path = place.path;
    grant.indexed = !policy.chroot;  // /run is then the user's folder
    if (place.exists()) grants.push_back(std::move(grant));
  }
}

void Draft::add_root(const Policy& policy, const workspace::Record& origin) {
  map.show("/", policy.chroot
                    ? require_folder("--chroot", find_on_host(map, "--chroot", *policy.chroot)).path
                    : origin.root);
  map.show("/dev", "/dev");
  map.show("/proc", "/proc");
  if (!policy.image) return;
  grants.push_back({"/", Level::Write});
  // That grant reaches the host's files in these too, which root could change.
  read_only_mounts_ = {"/dev", "/proc"};
}

void Draft::add_mounts(const Policy& policy) {
  std::vector<MountRequest> requests;
  requests.reserve(policy.fs_mount.size());
  for (const std::string& text : policy.fs_mount) requests.push_back(parse_mount(text));
  std::ranges::stable_sort(requests, {}, &MountRequest::inside);
  std::vector<std::pair<std::string, std::string>> places;
  for (const MountRequest& request : requests) {
    const Place source = find_on_host(map, "--fs-mount", request.host);
    const Place target = map.resolve(request.inside);
    const auto refuse = [&](std::string_view why) {
      throw PolicyError(cat("--fs-mount ", quote(request.inside), ": ", why));
    };
    if (target.path == "/") refuse("use --chroot to change the root");
    if (target.kind == Place::Kind::Closed) refuse(describe_errno(EACCES));
    if (is_within(target.path, "/proc")) refuse("nothing can be mounted in /proc");
    if (target.exists() && target.kind != source.kind) {
      refuse("a file can only stand in for a file, and a folder for a folder");
    }
    const bool lies_on_mount = std::ranges::any_of(map.shown(), [&](const auto& shown) {
      return shown.first != "/" &&
             (is_within(target.path, shown.first) || is_within(shown.first, target.path));
    });
    // An image must not choose where the user's files, and so their guards, come to lie.
    if (policy.image && !target.links.empty() &&
        (request.inside == request.host || lies_on_mount)) {
      refuse(cat("the image has a link at ", quote(target.links.front()),
                 "; give --fs-mount another place for it"));
    }
    // Of two on one path, the later stands.
    std::erase_if(grants, [&](const Grant& grant) { return grant.path == target.path; });
    read_only_mounts_.erase(target.path);
    if (request.read_only) read_only_mounts_.insert(target.path);
    map.show(target.path, source.path);
    mount_sources.push_back(source);
    grants.push_back({target.path, request.read_only ? Level::Read : Level::Write});
    places.emplace_back(request.inside, target.path);
  }
  for (const auto& [asked, place] : places) {
    if (!policy.image || map.resolve(asked).path == place) continue;
    throw PolicyError(cat("--fs-mount ", quote(asked), ": another mount covers the way there"));
  }
}

Place Draft::find(std::string_view flag, const std::string& path) {
  Place place = look_up(flag, path);
  refuse_planted_link(map, flag, place);
  note_links(place);
  return place;
}

void Draft::note_links(const Place& place) {
  links.insert(place.links.begin(), place.links.end());
}

// A path is taken as seen inside, or else as the host's name for something that is shown there.
Place Draft::look_up(std::string_view flag, const std::string& path) const {
  const bool rooted = map.host("/") != "/";
  const std::string absolute = absolute_path(path);
  Place place = map.resolve(absolute);
  if (place.exists() && (path.starts_with('/') || !rooted)) return place;
  if (const auto host = real_path(absolute)) {
    for (const std::string& alias : map.aliases(*host)) {
      if (Place shown = map.resolve(alias); shown.exists()) return shown;
    }
  }
  throw PolicyError(cat(flag, ' ', quote(path), ": ",
                        describe_errno(place.kind == Place::Kind::Closed ? EACCES : ENOENT),
                        rooted ? " inside --chroot" : "",
                        "; create it first, or name a path that exists"));
}

void Draft::choose_cwd(const Policy& policy) {
  if (policy.cwd) {
    cwd = require_folder("--cwd", find("--cwd", *policy.cwd)).path;
    return;
  }
  const auto is_given = [&](const std::string& path) {
    return std::ranges::any_of(grants, [&](const Grant& one) { return is_within(path, one.path); });
  };
  std::vector<std::string> here = map.aliases(real_path(".").value_or("/"));
  std::erase_if(here, [&](const std::string& path) { return map.stored(map.host(path)).empty(); });
  if (const auto given = std::ranges::find_if(here, is_given); given != here.end()) {
    cwd = *given;
  } else if (workdir) {
    cwd = workdir->path;
  } else {
    cwd = here.empty() || access(map.stored(map.host(here.front())).c_str(), X_OK) != 0
              ? "/"
              : here.front();
  }
}

bool Draft::is_granted(std::string_view host) const {
  const auto reaches = [&](const Grant& grant) {
    if (private_places.contains(grant.path)) return false;
    // A grant of another root also reaches what is mounted in that, such as the host's /proc.
    return is_within(host, map.host(grant.path)) ||
           (grant.path == "/" && !map.aliases(host).empty());
  };
  return std::ranges::any_of(grants, reaches) || is_moved(host);
}

bool Draft::is_writable(std::string_view host) const {
  return std::ranges::any_of(grants, [&](const Grant& grant) {
    return grant.level == Level::Write && !private_places.contains(grant.path) &&
           is_within(host, map.host(grant.path));
  });
}

bool Draft::is_in_read_only_mount(std::string_view inside) const {
  return read_only_mounts_.contains(map.mount_of(inside));
}

bool Draft::is_private(std::string_view inside) const {
  for (std::string path(inside); path != "/"; path = parent_path(path)) {
    if (private_places.contains(path)) return true;
    if (std::ranges::count(grants, path, &Grant::path) > 0) return false;
  }
  return false;
}

bool Draft::is_moved(std::string_view host) const {
  return std::ranges::any_of(map.shown(), [&](const auto& entry) {
    return entry.first != entry.second && is_within(host, entry.second);
  });
}

}  // namespace sandlock::view
