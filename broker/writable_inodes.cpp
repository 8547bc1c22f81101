#include "broker/writable_inodes.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/path.hpp"
#include "broker/core/call.hpp"

namespace sandlock::broker {
namespace {

// How often a file that the workload keeps renaming is looked for.
constexpr int kMostLookups = 64;

// A path may be stale by now, so the proof is to reach the same inode from the folder itself.
bool lies_beneath(int folder, const std::string& folder_path, int file, const FileId& id,
                  const std::string& path) {
  if (path == folder_path || !is_within(path, folder_path)) return false;
  const Fd found = open_resolved(folder, rebase(path, folder_path, "."), O_PATH | O_NOFOLLOW,
                                 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  const bool closed_on_the_way = !found && errno == EACCES;
  if (found && file_id(found.get()) == id) return true;
  // No look-up leads to a deleted file or through a closed folder. There the kernel's names for
  // both must agree, before and after.
  return (closed_on_the_way || path.ends_with(" (deleted)")) && path_of(folder) == folder_path &&
         path_of(file) == path;
}

}  // namespace

WritableInodes::WritableInodes(std::span<const rules::Grant> grants, int root) : root_(root) {
  for (const rules::Grant& grant : grants) {
    if (grant.level != rules::Level::Write) continue;
    if (const Fd target = open_inside(root, grant.path, O_PATH)) {
      grants_.emplace(file_id(target.get()), grant.path);
    }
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
