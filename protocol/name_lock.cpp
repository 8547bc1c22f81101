#include "protocol/name_lock.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::protocol {
namespace {

constexpr std::string_view kLockFormat = "1\n";

}  // namespace

Fd take_lock(const RuntimeFolder& folder, std::string_view name, int flags) {
  Fd lock = open_at(folder.fd.get(), cat(name, kLockSuffix), O_RDWR | O_NOFOLLOW | flags,
                    S_IRUSR | S_IWUSR);
  if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return {};
  struct stat info{};
  if (fstat(lock.get(), &info) == 0 && info.st_nlink > 0) return lock;
  errno = EWOULDBLOCK;
  return {};
}

bool record_tmpdir(int lock, const std::string& tmpdir) {
  // Truncating costs time even on an empty file.
  if (lseek(lock, 0, SEEK_END) > 0 && (ftruncate(lock, 0) != 0 || lseek(lock, 0, SEEK_SET) != 0)) {
    return false;
  }
  return tmpdir.empty() || write_all(lock, cat(kLockFormat, tmpdir));
}

std::string recorded_tmpdir(int lock) {
  const std::string record = read_all(lock).value_or("");
  if (!record.starts_with(kLockFormat)) return "";
  const std::string tmpdir = record.substr(kLockFormat.size());
  const size_t slash = tmpdir.rfind('/');
  const bool ours =
      slash != std::string::npos && tmpdir.substr(slash + 1).starts_with(kTmpdirPrefix);
  return ours ? tmpdir : "";
}

std::vector<std::string> crashed_names(const RuntimeFolder& folder) {
  std::vector<std::string> names = folder.names(kLockSuffix);
  std::erase_if(names, [&](const std::string& name) { return !take_lock(folder, name, 0); });
  return names;
}

void clear_crashed(const RuntimeFolder& folder, std::string_view name) {
  const Fd lock = take_lock(folder, name, 0);
  if (!lock) return;
  if (const std::string tmpdir = recorded_tmpdir(lock.get()); !tmpdir.empty()) remove_tree(tmpdir);
  folder.remove(name, kSocketSuffix);
  folder.remove(name, kLockSuffix);
}

}  // namespace sandlock::protocol
