#include "broker/layer_calls.hpp"

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstdio>

#include "base/path.hpp"
#include "broker/files/folder_move.hpp"
#include "broker/files/lookup.hpp"
#include "confine/syscalls.hpp"

namespace sandlock::broker {
namespace {

// What the call names, by the folder that holds it.
struct Named {
  Fd folder;
  std::string name;

  [[nodiscard]] std::string path() const { return join_path(path_of(folder.get()), name); }
};

Named find_named(const Call& call, PathArguments where) {
  std::string path = where.path_of(call);
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return {call.resolve(where.folder_of(call), parent_path(path)), last_name(path)};
}

struct statx examine(int folder, const std::string& name) {
  struct statx info{};
  checked(statx(folder, name.c_str(), AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH,
                STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, &info));
  return info;
}

// Whether it may lie in a lower layer.
bool is_older(const struct statx& info, workspace::Time start) {
  return (info.stx_mask & STATX_BTIME) == 0 ||
         workspace::Time(info.stx_btime.tv_sec, info.stx_btime.tv_nsec) < start;
}

// It may say yes wrongly. A folder that is in two layers shows one link.
bool is_layered_folder(const Named& named, workspace::Time start) {
  const struct statx info = examine(named.folder.get(), named.name);
  return S_ISDIR(info.stx_mode) && (info.stx_nlink == 1 || is_older(info, start));
}

bool is_on_overlay(int file) {
  struct statfs system{};
  return fstatfs(file, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

}  // namespace

// The kernel makes the rename itself afterwards, so it is judged as any other is. A rebuilt folder
// strands those who are in it, so none is rebuilt for a rename that must fail.
std::optional<Verdict> LayerCalls::prepare_rename(const Call& call, bool has_folders) {
  const Named source = find_named(call, has_folders ? PathArguments{0, 1} : PathArguments{-1, 0});
  const unsigned flags = call.number() == SYS_renameat2 ? call.int_argument(4) : 0;
  const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
  if (!exchanges && !is_layered_folder(source, started_)) return std::nullopt;
  const Named target = find_named(call, has_folders ? PathArguments{2, 3} : PathArguments{-1, 1});
  if (!is_on_overlay(source.folder.get()) || is_within(target.path(), source.path()) ||
      examine(source.folder.get(), "").stx_mnt_id != examine(target.folder.get(), "").stx_mnt_id) {
    return std::nullopt;
  }
  struct stat taken{};
  const bool is_taken =
      fstatat(target.folder.get(), target.name.c_str(), &taken, AT_SYMLINK_NOFOLLOW) == 0;
  if (exchanges ? !is_taken : is_taken && (flags != 0 || !S_ISDIR(taken.st_mode)))
    return std::nullopt;
  if (!exchanges && is_filled_folder(target.folder.get(), target.name)) {
    return Verdict::error(ENOTEMPTY);
  }
  for (const Named* moved : {&source, &target}) {
    if ((moved == &target && !exchanges) || !is_layered_folder(*moved, started_)) continue;
    // Mounts hold their names only against those who are in the sandbox's namespace, as we are not.
    const auto lies_in_it = [path = moved->path()](const std::string& fixed) {
      return is_within(fixed, path);
    };
    if (std::ranges::any_of(context_.fixed, lies_in_it)) break;
    wall_.run([&] { return make_movable(moved->folder.get(), moved->name); });
  }
  return std::nullopt;
}

// A link copies its file up, which changes the inode number that it shows. A local `git clone`
// takes that for an attack, but it copies the objects if it cannot link them.
bool LayerCalls::would_mislead_git(const Call& call, bool has_folders) const {
  const PathArguments where = has_folders ? PathArguments{0, 1} : PathArguments{-1, 0};
  const std::string path = where.path_of(call);
  if (path.find("objects/") == std::string::npos || last_name(call.program()) != "git")
    return false;
  const Fd file = call.resolve(where.folder_of(call), path, /*follow=*/false);
  const struct statx info = examine(file.get(), "");
  const bool keeps_number = !context_.view.identity && info.stx_nlink == 1;
  return !keeps_number && is_older(info, started_) && is_on_overlay(file.get());
}

std::optional<Verdict> LayerCalls::answer(const Call& call) try {
  static const int rename = confine::syscall_number("rename");
  static const int renameat = confine::syscall_number("renameat");
  static const int link = confine::syscall_number("link");
  const int number = call.number();
  if (number == link || number == SYS_linkat) {
    if (would_mislead_git(call, number != link)) return Verdict::error(EXDEV);
  } else if (!context_.brokered &&
             (number == rename || number == renameat || number == SYS_renameat2)) {
    return prepare_rename(call, number != rename);
  }
  return std::nullopt;
} catch (const CallError&) {
  return std::nullopt;  // the kernel will say why
}

}  // namespace sandlock::broker
