#include "project/private_home.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/profile/cache.hpp"

namespace sandlock::project {
namespace {

constexpr int kMostSlots = 64;

void make_private_folders(const std::string& path) {
  if (!make_folders(path, S_IRWXU)) fail(cat("create ", quote(path)));
}

Fd lock_folder(const std::string& path, int kind) {
  Fd folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (folder && flock(folder.get(), kind | LOCK_NB) != 0) folder.reset();
  return folder;
}

// The rename follows no link that a sandbox has left at `path`.
void replace_file(const std::string& path, const std::string& text, const std::string& draft) {
  const Fd file = open_path(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  const auto move = [&] { return rename(draft.c_str(), path.c_str()) == 0; };
  if (!file || !write_all(file.get(), text) || (!move() && !(remove_tree(path) && move()))) {
    fail(cat("write ", quote(path)));
  }
}

// The folder that holds `path`. What a sandbox has put in the place of one is removed.
Fd make_way(const std::string& home, const std::string& path) {
  Fd folder = open_path(home, O_PATH | O_DIRECTORY);
  const auto names = split(path, '/');
  for (const std::string_view each : std::span(names).first(names.size() - 1)) {
    const std::string name(each);
    unlinkat(folder.get(), name.c_str(), 0);
    mkdirat(folder.get(), name.c_str(), S_IRWXU);
    folder = open_at(folder.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  }
  if (!folder) fail(cat("write ", quote(path), " in the private home"));
  return folder;
}

}  // namespace

PrivateHome::PrivateHome() {
  const auto root = profile::store_root(profile::Store::Homes);
  if (!root) throw SandboxError("cannot tell where to keep it; set XDG_STATE_HOME");
  make_private_folders(*root);
  store_ = join_path(real_path(*root).value_or(*root), profile::store_key(absolute_path(".")));
  make_private_folders(folder());
  // A link would make the real home pass for the private one.
  if (real_path(folder()) != folder()) fail(cat("use ", quote(folder())), ELOOP);
  in_use_ = lock_folder(store_, LOCK_SH);
  if (!in_use_) fail(cat("lock ", quote(store_)));
  chmod(folder().c_str(), S_IRWXU);
}

// Two overlays on one layer would each miss what the other writes.
void PrivateHome::take_slot() {
  for (int slot = 0; slot < kMostSlots && !slot_lock_; ++slot) {
    slot_ = cat(store_, "/layers/", slot);
    make_private_folders(slot_);
    slot_lock_ = lock_folder(slot_, LOCK_EX);
  }
}

std::string PrivateHome::layer_for(const std::string& cache) {
  take_slot();
  if (!slot_lock_) return "";
  std::string layer = join_path(slot_, profile::store_key(cache));
  make_private_folders(layer + "/upper");
  remove_tree(layer + "/work");  // a volatile mount marks it as used
  make_private_folders(layer + "/work");
  return layer;
}

void PrivateHome::put_file(const std::string& path, const std::string& text) const {
  const Fd above = make_way(folder(), path);
  const std::string copy = join_path(fd_link(above.get()), last_name(path));
  const std::string last =
      store_ + (path == ".gitconfig" ? "/gitconfig" : "/given-" + profile::store_key('/' + path));
  struct stat info{};
  // An empty one may be a mount point that an earlier run left.
  const bool is_there =
      lstat(copy.c_str(), &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0;
  if (read_file(last).value_or("") == text && (is_there || text.empty())) return;
  const std::string draft = cat(store_, "/draft-", getpid());
  replace_file(copy, text, draft);
  replace_file(last, text, draft);
}

void PrivateHome::remove(const std::string& store) {
  const Fd lock = lock_folder(store, LOCK_EX);
  if (!lock && errno == EWOULDBLOCK) {
    throw SandboxError(cat("a sandbox is using ", quote(store), "; end it first"));
  }
  if (!remove_tree(store)) fail(cat("remove all of ", quote(store)));
}

}  // namespace sandlock::project
