// Arranges the sandbox's tree, creating nothing among the host's own files.
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"
#include "sandlock/error.hpp"
#include "view/draft.hpp"

namespace sandlock::view {
namespace {

using confine::Cover;
using confine::Mount;
using rules::Grant;
using rules::Level;
using Kind = Mount::Kind;

// Init holds a descriptor for each.
constexpr size_t kMostMirrored = 500;

// The S_IFMT bits; 0 if nothing is there.
mode_t type_of(const std::string& host) {
  struct stat info{};
  return lstat(host.c_str(), &info) == 0 ? info.st_mode & S_IFMT : 0;
}

bool is_folder(const PathMap& map, const Mount& mount) {
  if (mount.kind == Kind::File || mount.kind == Kind::Link) return false;
  return mount.kind != Kind::Bind || S_ISDIR(type_of(map.stored(mount.source)));
}

class MountArranger {
 public:
  MountArranger(const Policy& policy, Draft& draft) : policy_(policy), draft_(draft) {}

  void run() {
    for (const std::string& inside : draft_.map.shown() | std::views::keys) bind(inside);
    if (has_own_root(policy_)) add_devices();
    add_private_places();
    if (draft_.home) add_home(*draft_.home);
    for (const auto& [path, mount] : std::map(wanted_)) find_room(mount);
    show_grants();
    show_links();
    for (const std::string& path : draft_.phantoms) {
      if (is_own(container(path))) put({Kind::File, path});
    }
    if (is_own(container(join_path(draft_.cwd, "-")))) put({Kind::Folder, draft_.cwd});
    for (const Mount& mount : wanted_ | std::views::values) emit(mount);
  }

 private:
  void put(const Mount& mount) { wanted_.emplace(mount.path, mount); }

  // The nearest mount above a path.
  [[nodiscard]] const Mount& container(std::string path) const {
    for (;;) {
      path = parent_path(path);
      if (const auto found = wanted_.find(path); found != wanted_.end()) return found->second;
    }
  }

  // Whether the host's files are absent from it, and entries can be made in it.
  [[nodiscard]] bool is_own(const Mount& mount) const {
    return mount.kind == Kind::Memory || mount.kind == Kind::Folder ||
           (draft_.home && mount.path == draft_.home->path);
  }

  // Whether mount points can be made in it.
  [[nodiscard]] bool has_room(const Mount& mount) const {
    return is_own(mount) || (policy_.image && mount.path == "/");
  }

  [[nodiscard]] bool has_write_grant(const std::string& path) const {
    return std::ranges::any_of(draft_.grants, [&](const Grant& grant) {
      return grant.level == Level::Write && !draft_.private_places.contains(grant.path) &&
             is_within(path, grant.path);
    });
  }

  [[nodiscard]] bool must_be_read_only(const std::string& path) const {
    return draft_.is_in_read_only_mount(path) || (draft_.view.read_only && !has_write_grant(path));
  }

  [[nodiscard]] Cover cover_of(const std::string& path) const {
    return confine::cover_of(draft_.view.covers, draft_.map.host(path));
  }

  [[nodiscard]] bool holds_cover(const std::string& path) const {
    const std::string host = draft_.map.host(path);
    return std::ranges::any_of(draft_.view.covers | std::views::keys,
                               [&](const std::string& one) { return is_within(one, host); });
  }

  void bind(const std::string& path) {
    // A device is written even on a read-only mount, and an image's grant lies above all of them.
    const bool closes_devices =
        policy_.image && draft_.is_in_read_only_mount(path) && draft_.map.mount_of(path) != "/dev";
    put({Kind::Bind, path, draft_.map.host(path), must_be_read_only(path), "", closes_devices});
  }

  // A new root gets a /dev that holds only what is harmless or granted.
  void add_devices() {
    if (std::ranges::any_of(policy_.fs_mount, [](auto& one) { return one.starts_with("/dev:"); })) {
      return;
    }
    wanted_["/dev"] = {Kind::Memory, "/dev", "mode=755", true};
    for (const char* name : {"null", "zero", "full", "random", "urandom", "tty"}) {
      if (const std::string path = cat("/dev/", name); type_of(path) != 0) bind(path);
    }
    put({Kind::Link, "/dev/ptmx", "pts/ptmx"});
    put({Kind::Link, "/dev/fd", "/proc/self/fd"});
    put({Kind::Link, "/dev/stdin", "fd/0"});
    put({Kind::Link, "/dev/stdout", "fd/1"});
    put({Kind::Link, "/dev/stderr", "fd/2"});
  }

  void add_private_places() {
    const std::uint64_t most =
        std::min(policy_.max_memory.value_or(UINT64_MAX), policy_.max_disk.value_or(UINT64_MAX));
    const std::string size = most != UINT64_MAX ? cat(" size=", most) : "";
    for (const std::string& path : draft_.private_places) {
      const Cover cover = cover_of(path);
      if (cover >= Cover::Hidden) continue;
      // Programs check that a home or a session's folder is closed to others.
      struct stat info{};
      const bool personal = stat(draft_.map.host(path).c_str(), &info) == 0 &&
                            (info.st_mode & S_IWOTH) == 0 && path != "/tmp" && path != "/dev/shm";
      const std::string options = cat(personal ? "mode=700" : "mode=1777", size);
      put(path == "/dev/pts" ? Mount{Kind::Terminals, path}
                             : Mount{Kind::Memory, path, options, cover == Cover::Frozen});
    }
    if (!policy_.isolate) return;
    const bool written = std::ranges::any_of(draft_.grants, [](const Grant& grant) {
      return grant.level == Level::Write && is_within(grant.path, "/proc");
    });
    wanted_["/proc"] = {Kind::Proc, "/proc", "",
                        policy_.image || (!written && !has_write_grant("/proc"))};
  }

  void add_home(const Draft::Home& home) {
    if (!wanted_.contains(home.path)) return;  // a guard covers it
    if (!home.folder.empty()) wanted_[home.path] = {Kind::Bind, home.path, home.folder};
    for (const auto& [path, layer] : home.caches) {
      // An overlay would show what a mask covers.
      if (layer.empty() || cover_of(path) != Cover::Open || holds_cover(path)) continue;
      put({.kind = Kind::Layered, .path = path, .source = draft_.map.host(path), .layer = layer});
    }
    if (home.mirrored && !mirror(home.path, draft_.map.host(home.path), /*read_only=*/true)) {
      throw PolicyError(cat("--private-home cannot show all of ", quote(home.path),
                            ", which holds ", "over ", kMostMirrored,
                            " entries; grant the ones that are needed"));
    }
  }

  // Shows each entry of a host's folder. False if it cannot be listed, or holds too many.
  bool mirror(const std::string& folder, const std::string& host, bool read_only) {
    std::vector<std::string> names;
    const Fd listing = open_path(host, O_RDONLY | O_DIRECTORY);
    const bool listed = listing && for_each_entry(listing.get(), [&](const char* name, auto) {
                          names.emplace_back(name);
                        });
    if (!listed || names.size() > kMostMirrored) return false;
    for (const std::string& name : names) {
      const std::string path = join_path(folder, name);
      if (const auto target = read_link(join_path(host, name))) {
        put({Kind::Link, path, *target});
      } else {
        put({Kind::Bind, path, draft_.map.host(path),
             must_be_read_only(path) || (read_only && !has_write_grant(path))});
      }
    }
    return true;
  }

  // A mount point that is missing is made in a read-only stand-in for its nearest folder.
  void find_room(const Mount& mount) {
    const Mount above = container(mount.path);
    if (mount.path == "/" || above.kind != Kind::Bind || has_room(above)) return;
    const auto on_host = [&](const std::string& path) {
      return rebase(path, above.path, above.source);
    };
    const mode_t type = type_of(draft_.map.stored(on_host(mount.path)));
    if (type != 0 && !S_ISLNK(type) && S_ISDIR(type) == is_folder(draft_.map, mount)) return;
    std::string folder = parent_path(mount.path);
    while (folder != above.path && !S_ISDIR(type_of(on_host(folder)))) folder = parent_path(folder);

    const bool writable = has_write_grant(folder) && !draft_.is_in_read_only_mount(folder);
    const std::string missing = cat("the mount point ", quote(mount.path),
                                    " does not exist; create ", quote(on_host(mount.path)));
    if ((writable && folder != "/") || !mirror(folder, on_host(folder), /*read_only=*/false)) {
      throw PolicyError(missing);
    }
    if (writable) draft_.warnings.push_back(missing + ", or nothing can be added to / itself");
    wanted_[folder] = {Kind::Memory, folder, "mode=755", true};
  }

  // Brings back what a private place covers, and opens what is to be written.
  void show_grants() {
    std::set<std::string> paths;
    for (const Grant& grant : draft_.grants) paths.insert(grant.path);
    for (const std::string& socket : policy_.unix_allow) {
      const Place place = draft_.map.resolve(absolute_path(socket));
      if (S_ISSOCK(type_of(draft_.map.host(place.path)))) paths.insert(place.path);
      draft_.note_links(place);
    }
    for (const std::string& path : paths) {
      const bool is_mask = cover_of(path) >= Cover::Hidden;
      if (wanted_.contains(path) ||
          (is_mask && !draft_.view.covers.contains(draft_.map.host(path))))
        continue;
      const Mount& above = container(path);
      if (above.kind == Kind::Terminals) {
        if (path == "/dev/pts/ptmx") continue;
        throw PolicyError(cat("cannot grant ", quote(path), ", since /dev/pts is private"));
      }
      const bool is_closed = above.kind == Kind::Layered
                                 ? has_write_grant(path)
                                 : above.kind == Kind::Bind && above.read_only &&
                                       !must_be_read_only(path) && has_write_grant(path);
      if (is_own(above) ? type_of(draft_.map.stored(draft_.map.host(path))) != 0 : is_closed) {
        bind(path);
        // Landlock cannot take back what it grants on the private place above.
        wanted_[path].read_only = must_be_read_only(path) || !has_write_grant(path);
      }
    }
  }

  void show_links() {
    for (const std::string& path : draft_.links) {
      const auto target = is_own(container(path)) ? read_link(draft_.map.host(path)) : std::nullopt;
      if (target) put({Kind::Link, path, *target});
    }
  }

  void make_folders_to(const std::string& path, const std::string& top) {
    if (path == top || !made_.insert(path).second) return;
    make_folders_to(parent_path(path), top);
    draft_.view.mounts.push_back({Kind::Folder, path});
  }

  void emit(const Mount& mount) {
    std::vector<Mount>& steps = draft_.view.mounts;
    if (mount.path == "/") {
      // The host's root needs no mount, not even to be read-only.
      if (mount.source != "/" || (draft_.view.read_only && !mount.read_only))
        steps.push_back(mount);
      return;
    }
    const Mount* above = &container(mount.path);
    while (above->kind == Kind::Folder) above = &container(above->path);
    if (has_room(*above)) {
      const bool needs_folder = is_folder(draft_.map, mount);
      make_folders_to(needs_folder ? mount.path : parent_path(mount.path), above->path);
      if (!needs_folder && mount.kind == Kind::Bind) steps.push_back({Kind::File, mount.path});
    }
    if (mount.kind != Kind::Folder) steps.push_back(mount);
  }

  const Policy& policy_;
  Draft& draft_;
  std::map<std::string, Mount> wanted_;  // so each comes after those above it
  std::set<std::string> made_;
};

}  // namespace

void plan_mounts(const Policy& policy, Draft& draft) {
  MountArranger(policy, draft).run();
}

}  // namespace sandlock::view
