#include "broker/writable_inodes.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "base/path.hpp"
#include "broker/core/call.hpp"

namespace sandlock::broker {
namespace {

// How often a file that the workload keeps renaming is looked for.
constexpr int kMostLookups = 64;

std::optional<std::uint64_t> mount_of(int file) {
  struct statx info{};
  if (statx(file, "", AT_EMPTY_PATH, STATX_MNT_ID, &info) != 0) return std::nullopt;
  return info.stx_mnt_id;
}

// A stream from the host may have a name that also exists in the view, on another mount.
bool is_on_mount_of_its_name(int folder, const std::string& folder_path, int file,
                             std::string path) {
  Fd nearest;
  while (!nearest && (path = parent_path(path)) != folder_path) {
    nearest = open_resolved(folder, rebase(path, folder_path, "."), O_PATH,
                            RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  }
  const auto mount = mount_of(file);
  return mount && mount == mount_of(nearest ? nearest.get() : folder);
}

// A path may be stale by now, so the proof is to reach the same inode from the folder itself.
bool lies_beneath(int folder, const std::string& folder_path, int file, const FileId& id,
                  const std::string& path) {
  if (!folder_path.starts_with('/') || path == folder_path || !is_within(path, folder_path))
    return false;
  const Fd found = open_resolved(folder, rebase(path, folder_path, "."), O_PATH | O_NOFOLLOW,
                                 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  const bool closed_on_the_way = !found && errno == EACCES;
  if (found && file_id(found.get()) == id) return true;
  // No look-up leads to a deleted file or through a closed folder. There the kernel's names for
  // both must agree, before and after.
  return (closed_on_the_way || path.ends_with(" (deleted)")) &&
         is_on_mount_of_its_name(folder, folder_path, file, path) &&
         path_of(folder) == folder_path && path_of(file) == path;
}

}  // namespace

WritableInodes::WritableInodes(std::span<const rules::Grant> grants, int root) : root_(root) {
  for (const rules::Grant& grant : grants) {
    if (grant.level != rules::Level::Write) continue;
    Fd target = open_inside(root, grant.path, O_PATH);
    if (!target) continue;
    grants_.emplace(file_id(target.get()), grant.path);
    if (geteuid() == 0) held_.push_back({std::move(target), "", grant.path});
  }
}

WritableInodes::Search WritableInodes::find_holder(int file, const FileId& id,
                                                   const std::string& path) {
  if (last_.handle && lies_beneath(last_.handle.get(), last_.path, file, id, path)) {
    return Search::Found;
  }
  Search result = Search::Outside;
  for (std::string above = path; above.size() > 1;) {
    above = parent_path(above);
    Fd folder = open_inside(root_, above, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    const auto grant = folder ? grants_.find(file_id(folder.get())) : grants_.end();
    if (grant == grants_.end()) continue;
    if (lies_beneath(folder.get(), above, file, id, path)) {
      last_ = {std::move(folder), above, grant->second};
      return Search::Found;
    }
    result = Search::Moved;
  }
  for (const Folder& held : held_) {
    const std::string now_at = path_of(held.handle.get());
    if (!lies_beneath(held.handle.get(), now_at, file, id, path)) continue;
    last_ = {duplicate(held.handle.get()), now_at, held.granted_as};
    return Search::Found;
  }
  return result;
}

std::string WritableInodes::granted_path(int file, std::string path) {
  const FileId id = file_id(file);
  if (const auto itself = grants_.find(id); itself != grants_.end()) return itself->second;
  for (int lookups = 0; lookups < kMostLookups && path.starts_with('/'); ++lookups) {
    const Search result = find_holder(file, id, path);
    if (result == Search::Found) return rebase(path, last_.path, last_.granted_as);
    std::string now = path_of(file);
    if (result == Search::Outside && now == path) break;
    path = std::move(now);
  }
  return "";
}

}  // namespace sandlock::broker
