#include "broker/files/caches.hpp"

#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/path.hpp"

namespace sandlock::broker {
namespace {

constexpr int kDeepestFill = 64;

// Whole or not at all, since another sandbox may share the home. Tools go by its times.
void copy_file(const Found& from, int folder, const std::string& name) {
  const Fd source = open_path(fd_link(from.file.get()), O_RDONLY);
  const std::string draft = ".sandlock-" + std::to_string(getpid());
  const Fd copy = source ? open_at(folder, draft, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR) : Fd();
  if (!copy) return;
  ssize_t sent = ioctl(copy.get(), FICLONE, source.get()) == 0 ? 0 : 1;
  while (sent > 0) sent = sendfile(copy.get(), source.get(), nullptr, INT_MAX);
  const std::array times{from.info.st_atim, from.info.st_mtim};
  if (sent < 0 || fchmod(copy.get(), from.info.st_mode & ACCESSPERMS) != 0 ||
      futimens(copy.get(), times.data()) != 0 ||
      renameat(folder, draft.c_str(), folder, name.c_str()) != 0) {
    unlinkat(folder, draft.c_str(), 0);
  }
}

void copy_entry(const Found& from, int folder, const std::string& name) {
  if (from.is(S_IFDIR)) {
    mkdirat(folder, name.c_str(), (from.info.st_mode & ACCESSPERMS) | S_IRWXU);
  } else if (from.is(S_IFREG)) {
    copy_file(from, folder, name);
  } else if (const auto target = read_link("", from.file.get())) {
    static_cast<void>(symlinkat(target->c_str(), folder, name.c_str()) == 0);
  }
}

}  // namespace

void Caches::fill(const std::string& path, int folder) {
  if (brought_.contains(path)) return;
  Fd original = open_resolved(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
  if (!original) return;
  brought_.insert(path);
  const Found from = Found::of(std::move(original));
  const std::string name = last_name(path);
  if (open_at(folder, name, O_PATH | O_NOFOLLOW) || covers_.on(from) >= rules::Cover::Hidden)
    return;
  wall_.run([&] {
    copy_entry(from, folder, name);
    return 0;  // what cannot be copied is missing from the cache
  });
}

void Caches::fill_entries(const std::string& path, int folder, int depth) {
  const Fd listing = open_resolved(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
  std::vector<std::string> names;
  for_each_entry(listing.get(), [&](const char* name, unsigned char) { names.emplace_back(name); });
  for (const std::string& name : names) {
    fill(join_path(path, name), folder);
    if (depth == 0) continue;
    if (const Fd below = open_at(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW)) {
      fill_entries(join_path(path, name), below.get(), depth - 1);
    }
  }
}

void Caches::fill_folder(const Found& found, bool deep) {
  if (!context_.brokered->redirects || !found.is(S_IFDIR)) return;
  const auto table = context_.brokered->redirects->table();
  const std::string path = table->inside(found.path);
  if (path != found.path && table->is_in_cache(path)) {
    fill_entries(path, found.file.get(), deep ? kDeepestFill : 0);
  }
}

}  // namespace sandlock::broker
