#include "plan/origin.hpp"

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "image/host.hpp"
#include "policy/checks.hpp"
#include "sandlock/error.hpp"
#include "view/path_map.hpp"

namespace sandlock::plan {
namespace {

class HostPaths {
 public:
  HostPaths(Policy& policy, const image::Image& image)
      : policy_(policy), is_host_(image.config.is_host) {
    image_.show("/", image.rootfs());
    for (const std::string& text : policy.fs_mount) given_.push_back(parse_mount(text));
  }

  // Mounts the host's path under its own name and rewrites `path` to that, unless it means
  // something that is inside already.
  void bring(std::string& path, bool read_only, bool may_be_images) {
    const auto host = real_path(path);
    if (is_host_ && host == "/") {
      throw PolicyError("the image `host` has a / of its own; grant the folders that are needed");
    }
    if (!host || *host == "/") return;
    const auto shows_it = [&](const MountRequest& mount) {
      return is_within(path, mount.inside) || is_within(*host, real_path(mount.host).value_or("-"));
    };
    if (std::ranges::any_of(given_, shows_it) || is_within(*host, "/proc")) return;
    if (may_be_images && !is_host_ && path.starts_with('/') && host != here_ &&
        image_.resolve(path).exists()) {
      return;
    }
    if (host->find(':') != std::string::npos) {
      throw PolicyError(cat(quote(*host), " has a colon, so it needs another name in the image; ",
                            "use --fs-mount"));
    }
    path = *host;
    if (std::ranges::any_of(brought_, [&](const auto& one) { return is_within(path, one); }))
      return;
    brought_.push_back(path);
    policy_.fs_mount.push_back(cat(path, ':', path, read_only ? ":ro" : ":rw"));
  }

  // They come first, since of two mounts on one path the later stands.
  void bring_programs() {
    if (!is_host_) return;
    for (const std::string& path : image::host_folders()) {
      policy_.fs_mount.insert(policy_.fs_mount.begin(), cat(path, ':', path, ":ro"));
      brought_.push_back(path);
    }
  }

  [[nodiscard]] bool hold_current_folder() const {
    return here_ &&
           std::ranges::any_of(brought_, [&](const auto& one) { return is_within(*here_, one); });
  }

 private:
  Policy& policy_;
  bool is_host_;
  view::PathMap image_;
  std::vector<MountRequest> given_;
  std::vector<std::string> brought_;
  std::optional<std::string> here_ = real_path(".");
};

void enter_image(Policy& policy, const image::Image& image) {
  policy.image = image.reference();
  if (!policy.uid && !image.config.user) {
    throw PolicyError("the image's user is not in its /etc/passwd; give --user UID:GID");
  }
  const auto [uid, gid] = image.config.user.value_or(std::pair(0U, 0U));
  policy.uid = policy.uid.value_or(uid);
  policy.gid = policy.gid.value_or(gid);

  // What is written comes first, since a read-only mount inside it would take rights away.
  HostPaths paths(policy, image);
  for (std::string& path : policy.fs_writable) paths.bring(path, false, /*may_be_images=*/true);
  if (policy.workdir) paths.bring(*policy.workdir, false, /*may_be_images=*/false);
  paths.bring_programs();
  for (std::string& path : policy.fs_readable) paths.bring(path, true, /*may_be_images=*/true);
  for (std::string& path : policy.unix_allow) paths.bring(path, false, /*may_be_images=*/false);
  if (!policy.cwd && !policy.workdir && !paths.hold_current_folder()) {
    policy.cwd = image.config.working_dir;
  }
}

}  // namespace

Policy with_origin(Policy policy, const workspace::Record& origin, const image::Image* image) {
  if (!policy.workdir && !origin.folder.empty()) policy.workdir = origin.folder;
  if (image != nullptr && policy.chroot) {
    throw PolicyError("the snapshot or workspace has an image for its root; drop --chroot");
  }
  if (image != nullptr) enter_image(policy, *image);
  return policy;
}

Environment environment_of(const image::Image& image, const Policy& policy) {
  const auto home = image.config.homes.find(policy.uid.value_or(0));
  Environment environment{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                          "HOME=" + (home != image.config.homes.end() ? home->second : "/")};
  environment.insert(environment.end(), image.config.env.begin(), image.config.env.end());
  return environment;
}

}  // namespace sandlock::plan
