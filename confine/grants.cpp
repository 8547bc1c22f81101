#include "confine/grants.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::confine {
namespace {

using namespace right;

constexpr std::uint64_t kRead = kExecute | kReadFile | kReadFolder;

std::uint64_t rights_for(Access access) {
  if (access == Access::Read) return kRead;
  if (access == Access::Device) return kReadFile | kWriteFile | kTruncate | kIoctlDevice;
  return (kFirstAbi & ~kMakeDevices) | kRefer | kTruncate | kIoctlDevice;
}

// Landlock has no deny rule, so a folder with something to hide is granted child by child. The
// folder itself can still be listed.
class Splitter {
 public:
  Splitter(const Ruleset& ruleset, const Grant& grant) : ruleset_(ruleset), grant_(grant) {}

  // True if nothing below is left out; no rule has then been added.
  bool split(int parent, const char* name, const std::string& path) {
    if (!grant_.public_only && !holds_exception(path)) return true;
    const Fd folder = open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!folder) return false;
    std::vector<std::pair<std::string, bool>> open_children;
    bool whole = true;
    const bool listed = for_each_entry(folder.get(), [&](const char* child, unsigned char type) {
      if (type == DT_LNK) return;  // a link is judged by where it leads
      struct stat info{};
      const std::string below = grant_.except.empty() ? "" : join_path(path, child);
      const bool shown = fstatat(folder.get(), child, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
                         is_shown(info, below) &&
                         (!S_ISDIR(info.st_mode) || split(folder.get(), child, below));
      if (shown) open_children.emplace_back(child, S_ISDIR(info.st_mode));
      whole = whole && shown;
    });
    // An exception that does not exist yet must stay out when it comes.
    if (listed && whole && !holds_exception(path)) return true;
    for (const auto& [child, is_folder] : open_children) {
      if (const Fd handle = open_at(folder.get(), child, O_PATH | O_NOFOLLOW)) {
        ruleset_.allow(handle.get(), is_folder ? kRead : kRead & kOnFiles);
      }
    }
    return false;
  }

 private:
  [[nodiscard]] bool holds_exception(const std::string& path) const {
    return std::ranges::any_of(grant_.except,
                               [&](const std::string& left) { return is_within(left, path); });
  }

  [[nodiscard]] bool is_shown(const struct stat& info, const std::string& path) const {
    const mode_t needed = S_ISDIR(info.st_mode) ? S_IXOTH : S_IROTH;
    return (!grant_.public_only || (info.st_mode & needed) != 0) &&
           std::ranges::find(grant_.except, path) == grant_.except.end();
  }

  const Ruleset& ruleset_;
  const Grant& grant_;
};

void add_grant(const Ruleset& ruleset, const Grant& grant) {
  const Fd target = open_path(grant.path, O_PATH);
  if (!target && grant.optional && (errno == ENOENT || errno == EACCES || errno == ENOTDIR)) return;
  struct stat info{};
  if (!target || fstat(target.get(), &info) != 0) fail(cat("grant ", quote(grant.path)));
  if (std::ranges::find(grant.except, grant.path) != grant.except.end()) return;
  if (!S_ISDIR(info.st_mode)) {
    ruleset.allow(target.get(), rights_for(grant.access) & kOnFiles);
    return;
  }
  const bool whole = Splitter(ruleset, grant).split(target.get(), ".", grant.path);
  ruleset.allow(target.get(), whole ? rights_for(grant.access) : kReadFolder);
}

}  // namespace

std::vector<Grant> default_grants() {
  std::vector<Grant> grants;
  for (const char* path :
       {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store",
        "/proc", "/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/fs/cgroup",
        "/sys/kernel/mm/transparent_hugepage", "/sys/kernel/mm/hugepages"}) {
    grants.push_back({path, Access::Read, true});
  }
  // Root owns /etc/shadow, and needs no capability to read it.
  grants.push_back({.path = "/etc", .optional = true, .public_only = geteuid() == 0});
  if (const auto resolver = real_path("/etc/resolv.conf");
      resolver && !is_within(*resolver, "/etc")) {
    grants.push_back({*resolver, Access::Read, true});
  }
  for (const char* path :
       {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
    grants.push_back({path, Access::Device, true});
  }
  return grants;
}

std::vector<Grant> requested_grants(const Policy& policy) {
  std::vector<Grant> grants;
  const auto add = [&](const std::vector<std::string>& paths, Access access, const char* flag) {
    for (const std::string& path : paths) {
      const auto real = real_path(path);
      if (!real) {
        const int error = errno;
        throw PolicyError(cat(flag, ' ', quote(path), ": ", describe_errno(error),
                              "; create it first, or grant a path that exists"));
      }
      grants.push_back({*real, access});
    }
  };
  add(policy.fs_readable, Access::Read, "--fs-read");
  add(policy.fs_writable, Access::Write, "--fs-write");
  return grants;
}

void add_grants(const Ruleset& ruleset, std::span<const Grant> grants) {
  for (const Grant& grant : grants) add_grant(ruleset, grant);
}

std::uint64_t stream_rights(int stream) {
  struct stat info{};
  const int flags = fcntl(stream, F_GETFL);
  if (fstat(stream, &info) != 0 || (flags & O_PATH) != 0) return 0;
  const bool device = S_ISCHR(info.st_mode);
  if (!S_ISREG(info.st_mode) && !S_ISFIFO(info.st_mode) && !device) return 0;
  if (device && info.st_rdev == makedev(1, 3)) return 0;  // /dev/null is granted anyway
  const int mode = flags & O_ACCMODE;
  return (mode == O_RDONLY || mode == O_RDWR ? kReadFile : 0) |
         (mode == O_WRONLY || mode == O_RDWR ? kWriteFile | kTruncate : 0) |
         (device ? kIoctlDevice : 0);
}

}  // namespace sandlock::confine
