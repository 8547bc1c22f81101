#include "confine/view/covers.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "confine/view/mount_calls.hpp"
#include "confine/view/trees.hpp"

namespace sandlock::confine {
namespace {

constexpr unsigned kInert = MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;

bool is_folder(const Fd& place) {
  struct stat info{};
  check(fstat(place.get(), &info), "examine a guarded path");
  return S_ISDIR(info.st_mode);
}

// Mounts a tree where no path leads: between /proc and a copy of /proc.
void bury(const Fd& tree) {
  const Fd proc = locate("/proc");
  const Fd cover = copy_tree(proc);
  attach(tree, proc, "/proc");
  attach(cover, tree, "/proc");
}

// The kernel refuses to rename or remove a name that has a mount on it anywhere in the namespace.
// In a buried copy of the tree, the pins put no mount boundary, and no EXDEV, in the workload's
// way.
void pin(const std::vector<std::string>& paths) {
  const Fd buried = copy_tree(locate("/"));
  bury(buried);
  for (const std::string& path : paths) {
    const Fd place = locate(path, buried.get());
    attach(copy_tree(place), place, path);
  }
}

void make_node(const Fd& folder, const std::string& name, mode_t mode) {
  const int made = S_ISDIR(mode) ? mkdirat(folder.get(), name.c_str(), 0)
                                 : mknodat(folder.get(), name.c_str(), S_IFREG, 0);
  if (made != 0 && errno != EEXIST) fail("create a mask");
  // Apart, so that the umask has no say.
  if ((mode & ALLPERMS) != 0) {
    check(fchmodat(folder.get(), name.c_str(), mode & ALLPERMS, 0), "create a mask");
  }
}

// Files and folders that cannot be changed: closed ones, empty ones, and the numbered stand-ins.
Fd make_blanks(const View& view) {
  Fd blanks = make_file_system("tmpfs", "", kInert);
  make_node(blanks, "denied-file", S_IFREG);
  make_node(blanks, "denied-folder", S_IFDIR);
  make_node(blanks, "hidden-file", S_IFREG | 0444);
  make_node(blanks, "hidden-folder", S_IFDIR | 0555);
  size_t number = 0;
  for (const std::string& text : view.stand_ins | std::views::values) {
    const std::string name = cat(number++);
    make_node(blanks, name, S_IFREG | 0644);
    if (!write_all(open_at(blanks.get(), name, O_WRONLY).get(), text)) fail("write a stand-in");
  }
  make_read_only(blanks);
  bury(blanks);  // older kernels copy only from a mount that is attached
  return blanks;
}

// A mask that holds nothing but the ways to the paths that stay open in it.
Fd make_pierced_mask(const std::string& path, Cover cover, const std::map<std::string, Fd>& open) {
  const mode_t folder_mode = S_IFDIR | (cover == Cover::Denied ? 0111 : 0555);
  Fd tree = make_file_system("tmpfs", "", kInert);
  make_node(tree, ".", folder_mode);
  for (const auto& [inner, original] : open) {
    if (!is_within(inner, path)) continue;
    const std::string way = rebase(inner, path, ".");
    for (size_t end = way.find('/', 2); end != std::string::npos; end = way.find('/', end + 1)) {
      make_node(tree, way.substr(0, end), folder_mode);
    }
    make_node(tree, way, is_folder(original) ? S_IFDIR : S_IFREG);
  }
  make_read_only(tree);
  return tree;
}

void mask(const std::string& path, Cover cover, const Fd& blanks) {
  const Fd place = locate(path);
  const std::string blank =
      cat(cover == Cover::Denied ? "/denied-" : "/hidden-", is_folder(place) ? "folder" : "file");
  attach(copy_tree(locate(blank, blanks.get())), place, path);
}

void lay(const Covers& covers, const Fd& blanks) {
  std::map<std::string, Fd> open;
  for (const auto& [path, cover] : covers) {
    if (cover == Cover::Open) open[path] = copy_tree(locate(path));
  }
  for (const auto& [path, cover] : covers) {
    const auto first_inner = open.lower_bound(path + '/');
    if (cover == Cover::Open) {
      attach(open.at(path), locate(path), path);
    } else if (cover == Cover::Frozen) {
      const Fd place = locate(path);
      const Fd tree = copy_tree(place);
      make_read_only(tree);
      attach(tree, place, path);
    } else if (first_inner != open.end() && is_within(first_inner->first, path)) {
      attach(make_pierced_mask(path, cover, open), locate(path), path);
    } else {
      mask(path, cover, blanks);
    }
  }
}

}  // namespace

Cover cover_of(const Covers& covers, std::string path) {
  for (;; path = parent_path(path)) {
    if (const auto found = covers.find(path); found != covers.end()) return found->second;
    if (path.size() <= 1) return Cover::Open;
  }
}

std::string_view flag_of(Cover cover) {
  constexpr std::array kFlags{"--fs-except", "--fs-protect", "--fs-hide", "--fs-deny"};
  return kFlags.at(static_cast<size_t>(cover));
}

Fd cover_paths(const View& view) {
  if (!view.pinned.empty()) pin(view.pinned);
  const bool masks = std::ranges::any_of(view.covers | std::views::values,
                                         [](Cover cover) { return cover >= Cover::Hidden; });
  Fd blanks = masks || !view.stand_ins.empty() ? make_blanks(view) : Fd();
  size_t number = 0;
  for (const std::string& path : view.stand_ins | std::views::keys) {
    attach(copy_tree(locate(cat('/', number++), blanks.get())), locate(path), path);
  }
  lay(view.covers, blanks);
  return blanks;
}

void cover_own_proc(const Covers& covers, const Fd& blanks) {
  Covers inside;
  for (const auto& [path, cover] : covers) {
    // The host's processes are not in it.
    if (is_within(path, "/proc") && access(path.c_str(), F_OK) == 0) inside[path] = cover;
  }
  if (inside.empty()) return;
  hold_proc();  // the janitor finds the tree there
  lay(inside, blanks);
}

}  // namespace sandlock::confine
