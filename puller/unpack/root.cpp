#include "puller/unpack/root.hpp"

#include <unistd.h>

#include <array>
#include <climits>
#include <ranges>
#include <vector>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "puller/shared/common.hpp"

namespace sandlock::puller {
namespace {

constexpr int kMostLinks = 40;
// Links can make one short name cost thousands.
constexpr size_t kMostSteps = 64 * kMostEntries;
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
// With the store's own path before it, it must still fit in PATH_MAX.
constexpr size_t kLongestPath = 3072;

}  // namespace

mode_t Root::Spot::type() const {
  struct stat info{};
  return fstatat(folder, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 ? info.st_mode & S_IFMT : 0;
}

void Root::count_entry() {
  if (++entries_ > kMostEntries) {
    throw SandboxError(cat("the image has over ", kMostEntries, " entries, which is the limit"));
  }
}

bool Root::enter(std::string_view path, bool makes) {
  if (asked_ == path) return true;
  asked_.reset();
  std::vector<std::string> pending;
  const auto push = [&](std::string_view more) {
    const auto names = split(more, '/');
    pending.insert(pending.end(), names.rbegin(), names.rend());
  };
  const auto go_to_top = [&] {
    entered_ = duplicate(top_.get());
    entered_path_.clear();
  };
  go_to_top();
  push(path);
  for (int links = 0; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (++steps_ > kMostSteps) throw SandboxError("the image's paths take too long to follow");
    if (name.empty() || name == "." || (name == ".." && entered_path_.empty())) continue;
    Fd inner = open_at(entered_.get(), name, kFolderFlags);
    const std::string next = name == ".." ? entered_path_.substr(0, entered_path_.rfind('/'))
                                          : cat(entered_path_, '/', name);
    if (next.size() > kLongestPath) fail(cat("follow ", quote(next.substr(0, 64))), ENAMETOOLONG);
    if (const auto target = inner ? std::nullopt : read_link(name, entered_.get())) {
      if (++links > kMostLinks) {
        errno = ELOOP;
        return false;
      }
      if (target->starts_with('/')) go_to_top();
      push(*target);
      continue;
    }
    if (!inner && makes && mkdirat(entered_.get(), name.c_str(), S_IRWXU) == 0) {
      count_entry();
      set_folder(next, 0755, {});
      inner = open_at(entered_.get(), name, kFolderFlags);
    }
    if (!inner) return false;
    entered_ = std::move(inner);
    entered_path_ = next;
  }
  asked_ = path;
  return true;
}

std::optional<Root::Spot> Root::look_up(std::string_view path, bool makes) {
  // A name's own ".." is taken as written, as other unpackers do.
  std::vector<std::string> names;
  for (const std::string_view name : split(path, '/')) {
    if (name == ".." && !names.empty()) names.pop_back();
    if (!name.empty() && name != "." && name != "..") names.emplace_back(name);
  }
  if (names.empty()) return Spot{top_.get(), ".", ""};
  const std::string name = names.back();
  names.pop_back();
  if (!enter(join(names, "/"), makes)) return std::nullopt;
  std::string whole = cat(entered_path_, '/', name);
  if (whole.size() > kLongestPath) fail(cat("follow ", quote(whole.substr(0, 64))), ENAMETOOLONG);
  return Spot{entered_.get(), name, std::move(whole)};
}

std::optional<Root::Spot> Root::find(std::string_view path) {
  return look_up(path, /*makes=*/false);
}

Root::Spot Root::reach(std::string_view path) {
  std::optional<Spot> spot = look_up(path, /*makes=*/true);
  if (!spot) fail(cat("make the folder for ", quote(path)), errno == EEXIST ? ENOTDIR : errno);
  return std::move(*spot);
}

std::optional<std::string> Root::real_folder(const std::string& path) {
  return enter(path, /*makes=*/false) ? std::optional(entered_path_) : std::nullopt;
}

std::optional<std::string> Root::read(const std::string& path, size_t limit) {
  std::optional<Spot> spot = find(path);
  for (int links = 0; spot && S_ISLNK(spot->type()) && links < kMostLinks; ++links) {
    spot =
        find(join_path(parent_path(spot->path), read_link(spot->name, spot->folder).value_or("")));
  }
  if (!spot || !S_ISREG(spot->type())) return std::nullopt;
  const Fd file = open_at(spot->folder, spot->name, O_RDONLY | O_NOFOLLOW);
  struct stat info{};
  if (fstat(file.get(), &info) != 0 || std::cmp_greater(info.st_size, limit)) return std::nullopt;
  return read_all(file.get());
}

void Root::remove(const Spot& spot) {
  if (!remove_tree(spot.name, spot.folder)) fail(cat("replace ", quote(spot.path)));
  asked_.reset();  // the way there may have led through it
  folders_.erase(spot.path);
  // '0' is the character after the slash.
  folders_.erase(folders_.lower_bound(spot.path + '/'), folders_.lower_bound(spot.path + '0'));
}

void Root::set_folder(const std::string& path, mode_t mode, timespec time) {
  folders_[path] = {mode, time};
}

void Root::add_folder_rights(const std::string& path, mode_t rights) {
  if (const auto found = folders_.find(path); found != folders_.end()) found->second.mode |= rights;
}

void Root::finish() {
  for (const auto& [path, folder] : folders_ | std::views::reverse) {
    const std::array times{folder.time, folder.time};
    if (!enter(path, /*makes=*/false) || futimens(entered_.get(), times.data()) != 0 ||
        fchmod(entered_.get(), folder.mode) != 0) {
      fail(cat("set the mode of ", quote(path)));
    }
  }
}

}  // namespace sandlock::puller
