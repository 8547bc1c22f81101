#include "supervisor/limits/stores.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "supervisor/limits/footprint.hpp"

namespace sandlock::supervisor {
namespace {

constexpr std::uint64_t kBlockSize = 512;
// An empty file still takes an inode and a name.
constexpr std::uint64_t kEntrySize = 512;
constexpr int kDeepestFolder = 256;

bool is_in_memory(int file) {
  struct statfs system{};
  return fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

class SizeWalk {
 public:
  SizeWalk(int root, bool insists, std::stop_token stop)
      : insists_(insists), stop_(std::move(stop)) {
    enter(root, 0);
  }

  std::uint64_t bytes = 0;
  bool is_too_deep = false;

 private:
  // `folder` is an O_PATH descriptor.
  void enter(int folder, int depth) {
    struct stat info{};
    is_too_deep = is_too_deep || depth == kDeepestFolder;
    if (depth == kDeepestFolder || fstat(folder, &info) != 0) return;
    constexpr mode_t kNeeded = S_IRUSR | S_IXUSR;
    const mode_t mode = info.st_mode & ALLPERMS;
    const bool is_lifted = insists_ && (mode & kNeeded) != kNeeded &&
                           chmod(fd_link(folder).c_str(), mode | kNeeded) == 0;
    if (const Fd listing = open_at(folder, ".", O_RDONLY | O_DIRECTORY)) {
      for_each_entry(listing.get(),
                     [&](const char* name, unsigned char) { count(folder, name, depth); });
    }
    if (is_lifted && fstat(folder, &info) == 0 && (info.st_mode & ALLPERMS) == (mode | kNeeded)) {
      chmod(fd_link(folder).c_str(), mode);
    }
  }

  void count(int folder, const char* name, int depth) {
    struct stat info{};
    if (stop_.stop_requested() || fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0) return;
    const bool is_folder = S_ISDIR(info.st_mode);
    if (!is_folder && info.st_nlink > 1 && !linked_.insert(info.st_ino).second) return;
    bytes += std::max(kEntrySize, info.st_blocks * kBlockSize);
    if (is_folder) enter(open_at(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW).get(), depth + 1);
  }

  bool insists_;
  std::stop_token stop_;
  std::set<ino_t> linked_;
};

}  // namespace

void Stores::add_own_tmpfs(Fd root) {
  if (!root) return;
  mounted_devices_.insert(file_id(root.get()).first);
  mounts_.push_back(std::move(root));
}

void Stores::add_folder(Fd folder) {
  if (folder) folders_.push_back(std::move(folder));
}

Holding Stores::in_own_mounts() const {
  std::uint64_t bytes = 0;
  for (const Fd& mount : mounts_) {
    struct statfs system{};
    if (fstatfs(mount.get(), &system) != 0) continue;
    bytes += (system.f_blocks - system.f_bfree) * system.f_bsize +
             (system.f_files - system.f_ffree) * kEntrySize;
  }
  return {bytes, bytes};
}

Holding Stores::in_segments() const {
  constexpr size_t kResidentColumn = 14;  // and the next has the swapped bytes
  const std::lock_guard lock(mutex_);
  if (!segments_ || lseek(segments_.get(), 0, SEEK_SET) != 0) return {};
  const std::string list = read_all(segments_.get()).value_or("");
  Holding total;
  for (const std::string_view line : split(list, '\n')) {
    const auto columns = words(line);
    for (size_t at = kResidentColumn; at < std::min(columns.size(), kResidentColumn + 2); ++at) {
      total.memory += to_number<std::uint64_t>(columns[at]).value_or(0);
    }
  }
  return total;
}

Holding Stores::in_folders(Walk walk, const std::stop_token& stop) const {
  Holding total;
  for (const Fd& folder : folders_) {
    const bool is_memory = is_in_memory(folder.get());
    if (walk == Walk::InMemory && !is_memory) continue;
    const SizeWalk found(folder.get(), walk == Walk::Insistent, stop);
    const bool is_uncountable = found.is_too_deep && walk == Walk::Insistent;
    total += {is_uncountable ? kUncountable : found.bytes, is_memory ? found.bytes : 0};
  }
  return total;
}

void Stores::exempt(int stream) {
  struct stat info{};
  if (fstat(stream, &info) != 0 || !S_ISREG(info.st_mode) || info.st_nlink != 0) return;
  const std::lock_guard lock(mutex_);
  exempt_.emplace(info.st_dev, info.st_ino);
}

Holdings Stores::nameless_files(const ProcessInfo& process) const {
  Holdings found;
  const Fd listing = open_path(live_task_folder(process) + "/fd", O_RDONLY | O_DIRECTORY);
  if (!listing) return found;
  for_each_entry(listing.get(), [&](const char* name, unsigned char) {
    // By its link, since a stat could hang on a file of some network.
    const std::string link = read_link(name, listing.get()).value_or("");
    const Fd file = link.ends_with(" (deleted)") ? open_at(listing.get(), name, O_PATH) : Fd();
    struct stat info{};
    if (!file || fstat(file.get(), &info) != 0 || info.st_nlink != 0 || !S_ISREG(info.st_mode) ||
        mounted_devices_.contains(info.st_dev)) {
      return;
    }
    if (const std::lock_guard lock(mutex_); exempt_.contains({info.st_dev, info.st_ino})) return;
    const std::uint64_t bytes = info.st_blocks * kBlockSize;
    found[{info.st_dev, info.st_ino}] = {link.starts_with("/memfd:") ? 0 : bytes,
                                         is_in_memory(file.get()) ? bytes : 0};
  });
  return found;
}

}  // namespace sandlock::supervisor
