#include "git/repository.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "git/files.hpp"
#include "git/object_id.hpp"

namespace sandlock::git {
namespace {

constexpr size_t kLargestIndex = 512U << 20U;
constexpr int kMostWitnesses = 1000;
constexpr std::int64_t kLongestInitSeconds = 5;

// The path in a file of one line, made absolute from that file's folder. Empty if there is none.
std::string path_in(const std::string& file, std::string_view prefix = "") {
  std::string text = read_regular(file).value_or("");
  text.resize(std::min(text.size(), text.find('\0')));
  while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  if (!text.starts_with(prefix) || text.size() == prefix.size()) return "";
  return join_path(parent_path(file), text.substr(prefix.size()));
}

bool is_ours(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && info.st_uid == geteuid();
}

// No process can choose the inode and the change time of a file that it makes.
bool index_knows_work_tree(const Repository& repository) {
  const Fd top = open_path(repository.top, O_PATH | O_DIRECTORY);
  bool known = false;
  int tried = 0;
  repository.for_each_tracked([&](const Tracked& tracked) {
    if (known || ++tried > kMostWitnesses) return;
    const Fd file = open_resolved(top.get(), std::string(tracked.path), O_PATH | O_NOFOLLOW,
                                  RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    struct stat info{};
    known = file && fstat(file.get(), &info) == 0 &&
            static_cast<std::uint32_t>(info.st_ino) == tracked.inode &&
            static_cast<std::uint32_t>(info.st_ctim.tv_sec) == tracked.ctime_seconds &&
            info.st_ctim.tv_nsec == tracked.ctime_nanoseconds;
  });
  return known;
}

// `git init` writes the `.git` file just before it fills the folder. One that was planted is newer
// than the repository that it aims at.
bool was_made_with_marker(const Repository& repository) {
  struct statx marker{};
  struct statx refs{};
  if (statx(AT_FDCWD, (repository.top + "/.git").c_str(), AT_SYMLINK_NOFOLLOW, STATX_CTIME,
            &marker) != 0 ||
      statx(AT_FDCWD, (repository.git_dir + "/refs").c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME,
            &refs) != 0 ||
      (refs.stx_mask & STATX_BTIME) == 0) {
    return false;
  }
  const statx_timestamp& written = marker.stx_ctime;
  const statx_timestamp& born = refs.stx_btime;
  return std::tie(written.tv_sec, written.tv_nsec) <= std::tie(born.tv_sec, born.tv_nsec) &&
         born.tv_sec - written.tv_sec <= kLongestInitSeconds;
}

// git's globs for conditions, in which only a trailing "/" or "**" takes in what lies below.
bool condition_matches(const std::string& pattern, const std::string& path) {
  if (!pattern_covers(pattern, path)) return false;
  return pattern.ends_with('/') || pattern.ends_with("**") || pattern.ends_with('*') ||
         !pattern_covers(pattern, parent_path(path));
}

}  // namespace

bool is_git_dir(const std::string& folder) {
  const auto has = [&](const char* name) {
    return faccessat(AT_FDCWD, cat(folder, '/', name).c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  };
  return has("HEAD") && (has("commondir") || (has("objects") && has("refs")));
}

Repository Repository::of_git_dir(const std::string& path, const std::string& top) {
  Repository repository{top, path, real_path(path).value_or("")};
  if (repository.git_dir.empty()) return repository;
  const std::string common = path_in(repository.git_dir + "/commondir");
  repository.common_dir = real_path(common).value_or(repository.git_dir);
  return repository;
}

std::optional<Repository> Repository::of_work_tree(const std::string& folder) {
  const std::string marker = join_path(folder, ".git");
  struct stat info{};
  if (lstat(marker.c_str(), &info) != 0) return std::nullopt;
  const bool is_file = stat(marker.c_str(), &info) == 0 && !S_ISDIR(info.st_mode);
  return of_git_dir(is_file ? path_in(marker, "gitdir: ") : marker, folder);
}

std::string Repository::recorded_marker() const {
  return path_in(git_dir + "/gitdir");
}

Config Repository::own_config() const {
  if (git_dir.empty()) return {};
  return read_config(std::array{common_dir + "/config", git_dir + "/config.worktree"});
}

void Repository::for_each_tracked(const TrackedVisitor& visit, std::string_view bound) const {
  if (git_dir.empty()) return;
  const bool sha256 =
      std::ranges::count(own_config().values("extensions.objectformat"), "sha256") > 0;
  // A split index keeps most entries in one of the shared ones.
  std::vector<std::string> files;
  const Fd folder = open_path(git_dir, O_RDONLY | O_DIRECTORY);
  for_each_entry(folder.get(), [&](std::string_view name, unsigned char) {
    if (name.starts_with("sharedindex.")) files.push_back(join_path(git_dir, name));
  });
  files.push_back(git_dir + "/index");
  for (const std::string& path : files) {
    auto file = open_regular(path, kLargestIndex);
    if (!file) continue;
    bool is_past = false;
    const TrackedVisitor watch = [&](const Tracked& tracked) {
      is_past = tracked.path > bound;
      visit(tracked);
    };
    stream_index([&](std::span<char> buffer) { return is_past ? 0 : file->fill(buffer); },
                 sha256 ? kSha256Size : kSha1Size, bound.empty() ? visit : watch);
  }
}

bool Repository::is_proven() const {
  if (git_dir.empty() || !is_git_dir(git_dir) || !is_ours(git_dir) || !is_ours(top)) return false;
  if (git_dir != common_dir) {
    // A linked worktree. Only the folder of the link back is resolved, as `.git` may be a link.
    return parent_path(git_dir) == common_dir + "/worktrees" && is_git_dir(common_dir) &&
           (by_variable ||
            (!recorded_marker().empty() && real_path(parent_path(recorded_marker())) == top));
  }
  if (by_variable || git_dir == join_path(top, ".git")) return true;
  // A submodule names its work tree. A separate git folder does not.
  const std::vector<std::string> named = own_config().values("core.worktree");
  if (!named.empty()) return real_path(join_path(git_dir, named.back())) == top;
  if (git_dir.ends_with("/.git")) return false;  // it has a work tree of its own
  return was_made_with_marker(*this) || index_knows_work_tree(*this);
}

bool Repository::meets(std::string_view condition, const std::string& file) const {
  if (git_dir.empty()) return false;
  const std::string_view kind = condition.substr(0, condition.find(':'));
  std::string pattern(condition.substr(std::min(kind.size() + 1, condition.size())));
  if (kind == "onbranch") {
    constexpr std::string_view kBranch = "ref: refs/heads/";
    const std::string head(trim(read_regular(git_dir + "/HEAD").value_or("")));
    return head.starts_with(kBranch) &&
           condition_matches(pattern, '/' + head.substr(kBranch.size()));
  }
  if (constexpr std::string_view kUrl = "remote.*.url:";
      kind == "hasconfig" && pattern.starts_with(kUrl)) {
    return std::ranges::any_of(own_config().values("remote.*.url"), [&](const std::string& url) {
      return condition_matches(pattern.substr(kUrl.size()), '/' + url);
    });
  }
  if (kind != "gitdir" && kind != "gitdir/i") return false;
  if (pattern.starts_with("./")) {
    pattern = parent_path(file) + pattern.substr(1);
  } else if (pattern.starts_with("~/")) {
    pattern = real_path(home_folder().value_or("/")).value_or("") + pattern.substr(1);
  } else if (!pattern.starts_with('/')) {
    pattern = "**/" + pattern;
  }
  return kind == "gitdir" ? condition_matches(pattern, git_dir)
                          : condition_matches(lower(pattern), lower(git_dir));
}

std::vector<Repository> repositories_around(const std::string& folder) {
  std::vector<Repository> found;
  if (const auto chosen = environment("GIT_DIR")) {
    const auto top = real_path(environment("GIT_WORK_TREE").value_or(folder));
    found.push_back(Repository::of_git_dir(absolute_path(*chosen), top.value_or(folder)));
    found.back().by_variable = true;
  }
  for (std::string top = folder;; top = parent_path(top)) {
    // git refuses another user's, so whoever put that above us gets no say here either.
    if (top == folder || is_ours(join_path(top, ".git"))) {
      if (auto repository = Repository::of_work_tree(top)) found.push_back(std::move(*repository));
    }
    if (top == "/") return found;
  }
}

}  // namespace sandlock::git
