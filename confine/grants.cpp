#include "confine/grants.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/private_files.hpp"
#include "policy/checks.hpp"

namespace sandlock::confine {
namespace {

using namespace landlock;
using rules::Grant;
using rules::Level;

constexpr std::uint64_t kRead = ACCESS_FS_EXECUTE | ACCESS_FS_READ_FILE | ACCESS_FS_READ_DIR;
// Only root's runs have a grant that needs it.
constexpr const char* kIndexPath = "/run/sandlock/etc.index";

std::uint64_t rights_for(Level level) {
  if (level == Level::Read) return kRead;
  if (level == Level::Device)
    return ACCESS_FS_READ_FILE | ACCESS_FS_WRITE_FILE | ACCESS_FS_TRUNCATE | ACCESS_FS_IOCTL_DEV;
  return (kFirstAbi & ~(ACCESS_FS_MAKE_CHAR | ACCESS_FS_MAKE_BLOCK)) | ACCESS_FS_REFER |
         ACCESS_FS_TRUNCATE | ACCESS_FS_IOCTL_DEV;
}

bool is_folder(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 && S_ISDIR(info.st_mode);
}

bool holds_any(const std::string& folder, const std::vector<std::string>& paths) {
  return std::ranges::any_of(paths,
                             [&](const std::string& path) { return is_within(path, folder); });
}

std::set<std::string_view> children_leading_to(const std::vector<std::string>& paths,
                                               const std::string& folder) {
  std::set<std::string_view> names;
  for (std::string_view path : paths) {
    if (path == folder || !is_within(path, folder)) continue;
    path.remove_prefix(folder == "/" ? 1 : folder.size() + 1);
    names.insert(path.substr(0, path.find('/')));
  }
  return names;
}

// Landlock has no deny rule, so a folder with something to hide is granted child by child.
void grant_around(const Ruleset& ruleset, int parent, const char* name, const std::string& path,
                  const std::vector<std::string>& except) {
  const std::set<std::string_view> special = children_leading_to(except, path);
  const Fd folder = open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  for_each_entry(folder.get(), [&](const char* child, unsigned char type) {
    if (type == DT_LNK) return;  // a link is judged by where it leads
    if (special.contains(child)) {
      const std::string below = join_path(path, child);
      if (std::ranges::count(except, below) == 0) {
        grant_around(ruleset, folder.get(), child, below, except);
      }
    } else if (const Fd handle = open_at(folder.get(), child, O_PATH | O_NOFOLLOW)) {
      ruleset.allow(handle.get(), type == DT_DIR || (type == DT_UNKNOWN && is_folder(handle.get()))
                                      ? kRead
                                      : kRead & kOnFiles);
    }
  });
}

void add_grant(const Ruleset& ruleset, const Grant& grant) {
  const Fd target = open_path(grant.path, O_PATH);
  if (!target && grant.optional && (errno == ENOENT || errno == EACCES || errno == ENOTDIR)) return;
  if (!target) fail(cat("grant ", quote(grant.path)));
  std::vector<std::string> except = grant.except;
  if (grant.public_only) {
    std::ranges::move(find_private_files(grant.path, grant.indexed ? kIndexPath : ""),
                      std::back_inserter(except));
  }
  if (std::ranges::count(except, grant.path) > 0) return;
  if (!is_folder(target.get())) {
    ruleset.allow(target.get(), rights_for(grant.level) & kOnFiles);
  } else if (holds_any(grant.path, except)) {
    ruleset.allow(target.get(), ACCESS_FS_READ_DIR);  // it can still be listed
    grant_around(ruleset, target.get(), ".", grant.path, except);
  } else {
    ruleset.allow(target.get(), rights_for(grant.level));
  }
}

}  // namespace

std::vector<Grant> default_grants() {
  std::vector<Grant> grants;
  for (const char* path :
       {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store",
        "/proc", "/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/fs/cgroup",
        "/sys/kernel/mm/transparent_hugepage", "/sys/kernel/mm/hugepages"}) {
    grants.push_back({path, Level::Read, true});
  }
  // Root owns /etc/shadow, and needs no capability to read it.
  grants.push_back({.path = "/etc", .optional = true, .public_only = geteuid() == 0});
  if (const auto resolver = real_path("/etc/resolv.conf");
      resolver && !is_within(*resolver, "/etc")) {
    grants.push_back({*resolver, Level::Read, true});
  }
  for (const char* path :
       {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
    grants.push_back({path, Level::Device, true});
  }
  return grants;
}

std::vector<Grant> requested_grants(const Policy& policy) {
  std::vector<Grant> grants;
  const auto add = [&](const std::vector<std::string>& paths, Level level, const char* flag) {
    for (const std::string& path : paths) {
      const auto real = real_path(absolute_path(path));
      if (!real && errno == ENOENT && is_architecture_folder(path)) continue;
      if (!real) {
        const int error = errno;
        throw PolicyError(cat(flag, ' ', quote(path), ": ", describe_errno(error),
                              "; create it first, or grant a path that exists"));
      }
      grants.push_back({*real, level});
    }
  };
  add(policy.fs_readable, Level::Read, "--fs-read");
  add(policy.fs_writable, Level::Write, "--fs-write");
  return grants;
}

std::vector<Grant> follow_links(std::vector<Grant> grants) {
  for (size_t at = 0, given = grants.size(); at < given; ++at) {
    Grant resolved = grants[at];
    resolved.path = real_path(resolved.path).value_or(resolved.path);
    if (resolved.path != grants[at].path) grants.push_back(std::move(resolved));
  }
  return grants;
}

void add_grant_on(const Ruleset& ruleset, int target, Level level) {
  ruleset.allow(target, rights_for(level) & (is_folder(target) ? UINT64_MAX : kOnFiles));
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
  if (device && is_null_device(stream)) return 0;  // it is granted anyway
  const int mode = flags & O_ACCMODE;
  return (mode == O_RDONLY || mode == O_RDWR ? ACCESS_FS_READ_FILE : 0) |
         (mode == O_WRONLY || mode == O_RDWR ? ACCESS_FS_WRITE_FILE | ACCESS_FS_TRUNCATE : 0) |
         (device ? ACCESS_FS_IOCTL_DEV : 0);
}

}  // namespace sandlock::confine
