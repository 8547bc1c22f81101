#include "project/secrets.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/path.hpp"
#include "base/text.hpp"
#include "git/files.hpp"
#include "git/object_id.hpp"
#include "project/survey.hpp"

namespace sandlock::project {
namespace {

constexpr int kDeepestMixedFolder = 8;
constexpr char kAfterSlash = '/' + 1;

bool is_python_environment(const std::string& folder) {
  return access((folder + "/pyvenv.cfg").c_str(), F_OK) == 0 ||
         access((folder + "/conda-meta").c_str(), F_OK) == 0;
}

struct Staged {
  std::string id;
  bool is_skipped = false;
};

// An earlier run could write the index, so only the contents count: their hash cannot be forged by
// someone who has not read them.
bool is_unedited(const std::string& path, const struct stat& info, const std::string& id) {
  if (static_cast<size_t>(info.st_size) > git::kLongestText) return false;
  auto text = git::read_regular(path);
  if (!text) return false;
  if (git::blob_id(*text, id.size()) == id) return true;
  // git may have changed the line ends on checkout.
  return std::erase(*text, '\r') > 0 && git::blob_id(*text, id.size()) == id;
}

class SecretFinder {
 public:
  SecretFinder(const std::set<std::string>& real_paths,
               std::span<const git::Repository> repositories) {
    for (const git::Repository& repository : repositories) {
      std::vector<std::string> wanted;
      for (const std::string& path : real_paths) {
        if (repository.top.empty() || !is_within(parent_path(path), repository.top)) continue;
        wanted.push_back(rebase(path, repository.top, "/").substr(1));
      }
      if (wanted.empty()) continue;
      // What is missed in a forged index counts as untracked, and is hidden.
      std::string bound;
      for (const std::string& path : wanted) bound = std::max(bound, cat(path, kAfterSlash));
      const auto note = [&](const git::Tracked& file) {
        if (std::ranges::any_of(wanted,
                                [&](const auto& one) { return is_within(file.path, one); })) {
          staged_[join_path(repository.top, file.path)] = {std::string(file.id), file.is_skipped};
        }
      };
      repository.for_each_tracked(note, bound);
    }
  }

  void judge(const std::string& path, int depth = 0) {
    if (is_template(path)) return;
    const auto real = real_path(path);
    struct stat info{};
    if (!real || stat(real->c_str(), &info) != 0) {
      if (errno == EACCES) found.paths.push_back(path);
    } else if (S_ISDIR(info.st_mode)) {
      judge_folder(path, *real, depth);
    } else if (!S_ISCHR(info.st_mode)) {
      const auto staged = staged_.find(*real);
      if (staged != staged_.end() && is_unedited(*real, info, staged->second.id)) return;
      found.paths.push_back(path);
      if (staged != staged_.end() && !staged->second.is_skipped) found.edited.push_back(*real);
    }
  }

  Secrets found;

 private:
  void judge_folder(const std::string& path, const std::string& real, int depth) {
    if (depth == 0 && is_python_environment(real)) return;
    const auto first = staged_.lower_bound(real + '/');
    const bool holds_tracked = first != staged_.end() && is_within(first->first, real);
    const auto entries = holds_tracked && depth < kDeepestMixedFolder && !read_link(path)
                             ? list_folder(real)
                             : std::nullopt;
    if (!entries) return found.paths.push_back(path);
    const size_t known = found.paths.size();
    for (const FolderEntry& entry : *entries) judge(join_path(path, entry.name), depth + 1);
    if (depth == 0 && found.paths.size() > known) found.mixed_folders.push_back(path);
  }

  std::map<std::string, Staged> staged_;  // by real path
};

}  // namespace

bool is_template(const std::string& path) {
  const std::string last_word = lower(path.substr(path.find_last_of("/.-_") + 1));
  return std::ranges::count(words("dist example sample schema template tmpl tpl"), last_word) > 0;
}

Secrets find_secrets(const std::set<std::string>& env_names,
                     std::span<const git::Repository> repositories) {
  std::set<std::string> real_paths;
  for (const std::string& path : env_names) {
    if (const auto real = real_path(path); real && !is_template(path)) real_paths.insert(*real);
  }
  SecretFinder finder(real_paths, repositories);
  for (const std::string& path : env_names) finder.judge(path);
  return std::move(finder.found);
}

}  // namespace sandlock::project
