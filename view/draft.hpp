// The sandbox's paths and grants, while its view is being planned. Failures throw PolicyError.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "confine/grants.hpp"
#include "confine/view/view.hpp"
#include "view/path_map.hpp"
#include "workspace/record.hpp"

namespace sandlock::view {

struct Draft {
  struct Home {
    std::string path;       // inside
    bool mirrored = false;  // the real one is granted whole, so all that it holds shows through
    std::string folder;     // on the host; empty to keep it in memory
    // Each --home-cache inside, and the host's folder for its layer, if it has one.
    std::map<std::string, std::string> caches;
  };

  // Works out --chroot, --fs-mount and --workdir, the grants and the first folder.
  // `origin` has the image's tree, and the layers of earlier sandboxes.
  explicit Draft(const Policy& policy, const workspace::Record& origin = {});

  // Whether a grant reaches a host path.
  [[nodiscard]] bool is_granted(std::string_view host) const;
  [[nodiscard]] bool is_writable(std::string_view host) const;
  // The same, now or after `sandlock allow`.
  [[nodiscard]] bool may_be_written(std::string_view host) const {
    return adjustable || is_writable(host);
  }
  // Whether a host path is shown through --chroot or --fs-mount.
  [[nodiscard]] bool is_moved(std::string_view host) const;
  [[nodiscard]] bool is_in_read_only_mount(std::string_view inside) const;
  // Whether it lies in a private place, and in no grant that shows the host's files there.
  [[nodiscard]] bool is_private(std::string_view inside) const;

  // A path that an option names. It must exist.
  Place find(std::string_view flag, const std::string& path);
  void note_links(const Place& place);

  bool by_name = false;  // the broker keeps the guards, and no mount does
  bool adjustable = false;
  PathMap map;
  std::set<std::string> private_places;  // each gets a file system of the sandbox's own
  std::optional<Home> home;              // one of those
  std::set<std::string> links;  // on the way to what is granted; a private place would cover them
  std::vector<Place> mount_sources;
  std::set<std::string>
      phantoms;  // files that must seem to exist, though a private place covers them
  std::optional<Place> workdir;
  std::vector<rules::Grant> grants;  // as seen inside, and free of links
  std::string cwd;
  std::string tmpdir;  // a private place, if one can serve as TMPDIR
  std::vector<std::string> warnings;
  confine::View view;

 private:
  void add_root(const Policy& policy, const workspace::Record& origin);
  void add_mounts(const Policy& policy);
  void choose_cwd(const Policy& policy);
  [[nodiscard]] Place look_up(std::string_view flag, const std::string& path) const;

  std::set<std::string> read_only_mounts_;
};

// Fills in `draft.view.mounts`. Comes after the guards.
void plan_mounts(const Policy& policy, Draft& draft);

}  // namespace sandlock::view
