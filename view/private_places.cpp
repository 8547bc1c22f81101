#include "view/private_places.hpp"

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"

namespace sandlock::view {
namespace {

using rules::Grant;
using rules::Level;

// A mount or a workdir on that very path takes its place.
bool is_taken(const Draft& draft, const std::string& path) {
  return draft.map.shown().contains(path) || (draft.workdir && draft.workdir->path == path);
}

bool is_shared_by_grant(const Draft& draft, const std::string& path) {
  // Nobody reads the host's shared memory or terminals through a grant of all of /.
  const bool of_devices = is_within(path, "/dev");
  return std::ranges::any_of(draft.grants, [&](const Grant& grant) {
    if (draft.private_places.contains(grant.path)) return false;
    if (path == "/dev/pts" && rules::is_terminal_device(grant.path)) return true;
    return is_within(path, grant.path) &&
           (!of_devices || grant.level == Level::Write || grant.path == path);
  });
}

}  // namespace

void add_private_places(const Policy& policy, Draft& draft) {
  if (!policy.isolate && !has_own_root(policy) && !policy.as_project) return;
  const bool granted = policy.isolate || !policy.no_defaults;
  const auto add = [&](const std::string& name, Level level, bool always) {
    const Place place = draft.map.resolve(name);
    const std::string& path = place.path;
    if (is_taken(draft, path)) return false;
    if (!always && (!policy.as_project || !granted || place.kind != Place::Kind::Folder ||
                    is_shared_by_grant(draft, path))) {
      return false;
    }
    if (name == "/tmp" && std::ranges::count(draft.grants, path, &Grant::path) > 0) {
      draft.warnings.emplace_back(
          "with --isolate /tmp is private; --fs-mount /tmp:/tmp shares the host's");
    }
    draft.private_places.insert(path);
    if (granted) draft.grants.push_back({path, level, true});
    return granted;
  };
  const bool own_devices = policy.isolate || has_own_root(policy);
  // An image's own /tmp is as private, and a snapshot keeps it.
  if (add("/tmp", Level::Write, policy.isolate && !policy.image))
    draft.tmpdir = draft.map.resolve("/tmp").path;
  if (add("/dev/shm", Level::Write, own_devices) && own_devices && draft.tmpdir.empty()) {
    draft.tmpdir = draft.map.resolve("/dev/shm").path;
  }
  if (add("/dev/pts", Level::Device, own_devices)) {
    draft.grants.push_back({"/dev/ptmx", Level::Device, true});
  }
  add("/var/tmp", Level::Write, false);
  if (const auto session = environment("XDG_RUNTIME_DIR"); session && session->starts_with('/')) {
    const std::string path = draft.map.resolve(*session).path;
    if (path != draft.map.resolve(home_folder().value_or("/")).path) add(path, Level::Write, false);
  }
}

void add_private_home(const Policy& policy, Draft& draft) {
  const Place place = draft.map.resolve(home_folder().value_or("/"));
  if (place.kind != Place::Kind::Folder || place.path == "/") {
    draft.warnings.emplace_back("there is no home folder to make private; HOME names none");
    return;
  }
  if (is_taken(draft, place.path) || draft.private_places.contains(place.path) ||
      draft.is_writable(draft.map.host(place.path))) {
    draft.warnings.push_back(
        cat("the home folder ", quote(place.path), " is granted whole, so it is not private"));
    return;
  }
  Draft::Home home{.path = place.path};
  home.mirrored = std::ranges::any_of(draft.grants, [&](const Grant& grant) {
    return !draft.private_places.contains(grant.path) && is_within(home.path, grant.path);
  });
  draft.note_links(place);
  for (const std::string& path : policy.home_caches) {
    const Place cache = draft.find("--home-cache", path);
    draft.grants.push_back({cache.path, Level::Read});
    if (cache.kind == Place::Kind::Folder && is_within(parent_path(cache.path), home.path) &&
        !draft.is_writable(draft.map.host(cache.path))) {
      home.caches[cache.path];
    }
  }
  draft.private_places.insert(home.path);
  draft.grants.push_back({home.path, Level::Write, true});
  draft.home = std::move(home);
}

}  // namespace sandlock::view
