#include "e2b/plan/homes.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/plan/ceiling.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::string_view kPrefix = "sandlock-homes-";
constexpr std::string_view kRandomPart = "XXXXXX";

// /var/tmp comes before /tmp, which is often in memory.
std::vector<std::string> possible_places() {
  std::vector<std::string> places;
  for (const std::string& place :
       {environment("TMPDIR").value_or("/var/tmp"), std::string("/var/tmp"), std::string("/tmp")}) {
    const auto real = real_path(place);
    if (real && access(real->c_str(), W_OK | X_OK) == 0) places.push_back(*real);
  }
  if (places.empty()) throw SandboxError("there is no folder for the homes; set TMPDIR to one");
  return places;
}

// Empty if it is not ours, is in use, or was removed while we waited.
Fd lock_folder(const std::string& path) {
  Fd folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat info{};
  const bool locked = folder && fstat(folder.get(), &info) == 0 && info.st_uid == geteuid() &&
                      flock(folder.get(), LOCK_EX | LOCK_NB) == 0 &&
                      access(path.c_str(), F_OK) == 0;
  return locked ? std::move(folder) : Fd();
}

void sweep(const std::string& place) {
  const Fd folder = open_path(place, O_RDONLY | O_DIRECTORY);
  for_each_entry(folder.get(), [&](std::string_view name, unsigned char) {
    if (!name.starts_with(kPrefix) || name.size() != kPrefix.size() + kRandomPart.size()) return;
    const std::string path = join_path(place, name);
    if (const Fd lock = lock_folder(path)) remove_tree(path);
  });
}

}  // namespace

Homes::Homes(const Policy& ceiling) {
  const std::vector<std::string> places = possible_places();
  std::ranges::for_each(places, sweep);
  const auto hidden = std::ranges::find_if(
      places, [&](const std::string& place) { return !can_read(ceiling, place); });
  exposed_ = hidden == places.end();
  const std::string& place = exposed_ ? places.back() : *hidden;
  // Another server's sweep may take the folder between our making and locking it.
  for (int tries = 0; !lock_; ++tries) {
    if (tries == 8) fail("lock a folder in " + quote(place));
    path_ = join_path(place, cat(kPrefix, kRandomPart));
    if (mkdtemp(path_.data()) == nullptr) fail("create a folder in " + quote(place));
    lock_ = lock_folder(path_);
  }
}

void Homes::remove() const {
  remove_tree(path_);
}

}  // namespace sandlock::e2b
