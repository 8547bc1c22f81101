#include "project/vacancies.hpp"

#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <ranges>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::project {
namespace {

constexpr std::string_view kAsideSuffix = ".untrusted";
constexpr int kMostAside = 100;

Fd open_folder(const std::string& path, int flags) {
  return open_resolved(AT_FDCWD, path, flags | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

std::string first_missing(std::string path) {
  while (access(parent_path(path).c_str(), F_OK) != 0) path = parent_path(path);
  return path;
}

// Returns the new name. It may be the user's own file, so an earlier one makes way only in a flood.
std::optional<std::string> move_aside(const Fd& folder, const std::string& name) {
  std::string aside = cat(name, kAsideSuffix);
  for (int number = 2; faccessat(folder.get(), aside.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
       ++number) {
    if (number > kMostAside) {
      remove_tree(aside, folder.get());
      break;
    }
    aside = cat(name, kAsideSuffix, number);
  }
  if (renameat(folder.get(), name.c_str(), folder.get(), aside.c_str()) != 0) return std::nullopt;
  return aside;
}

}  // namespace

void Vacancies::release() {
  held_.clear();
  for (const std::string& path : made_ | std::views::reverse) {
    const Fd folder = open_folder(path, O_RDONLY);
    if (folder && flock(folder.get(), LOCK_EX | LOCK_NB) == 0) {
      unlinkat(open_folder(parent_path(path), O_PATH).get(), last_name(path).c_str(), AT_REMOVEDIR);
    }
  }
  made_.clear();
}

bool Vacancies::fill_with_folder(const std::string& path) {
  while (access(path.c_str(), F_OK) != 0) {
    const std::string next = first_missing(path);
    const Fd parent = open_folder(parent_path(next), O_PATH);
    if (mkdirat(parent.get(), last_name(next).c_str(), 0755) != 0) return false;
    made_.push_back(next);
  }
  return true;
}

void Vacancies::hold(const std::string& folder) {
  Fd handle = open_folder(folder, O_RDONLY);
  bool is_empty = true;
  for_each_entry(handle.get(), [&](const char*, unsigned char) { is_empty = false; });
  if (is_empty && flock(handle.get(), LOCK_SH | LOCK_NB) == 0) held_.push_back(std::move(handle));
}

void Vacancies::keep_empty(const std::string& path) {
  watched_.push_back({path, parent_path(first_missing(path))});
}

Fd Vacancies::open_watch() const {
  Fd watch(inotify_init1(IN_CLOEXEC));
  for (const Watched& place : watched_) {
    inotify_add_watch(watch.get(), place.folder.c_str(), IN_CREATE | IN_MOVED_TO | IN_ONLYDIR);
  }
  return watch;
}

void Vacancies::set_aside(const Watched& place) {
  // The file itself, or else the link or the closed folder that stands on the way to it.
  std::string path = place.path;
  Fd folder;
  for (;; path = parent_path(path)) {
    folder = open_folder(parent_path(path), O_PATH);
    if (parent_path(path) == place.folder) break;
    if (folder && faccessat(folder.get(), ".", X_OK, 0) == 0) break;
  }
  struct stat info{};
  if (fstat(folder.get(), &info) == 0 && (info.st_mode & S_IRWXU) != S_IRWXU) {
    chmod(fd_link(folder.get()).c_str(), (info.st_mode & ALLPERMS) | S_IRWXU);
  }
  const auto aside = move_aside(folder, last_name(path));
  if (aside) {
    reports_.emplace(
        place.path,
        cat(quote(place.path), " appeared during the run, and git would have ",
            "obeyed it; it is set aside as ", quote(join_path(parent_path(path), *aside))));
  } else if (errno != ENOENT) {
    reports_[place.path] =
        cat(quote(place.path), " appeared during the run, and cannot be set aside (",
            describe_errno(errno), "); delete it before you run git");
  }
}

std::vector<std::string> Vacancies::reports() const {
  const auto texts = reports_ | std::views::values;
  return {texts.begin(), texts.end()};
}

void Vacancies::set_aside_intruders() {
  for (const Watched& place : watched_) {
    if (faccessat(AT_FDCWD, place.path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
        errno == EACCES) {
      set_aside(place);
    }
  }
}

}  // namespace sandlock::project
